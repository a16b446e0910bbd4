"""The forms and pages with which a consent is given or changed."""
