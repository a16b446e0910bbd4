"""The pages of a day's work, over the verbs of `ehr.workflows`."""
