"""A patient's chart. Any page about a patient extends `chart/base.html` and is drawn by `open_chart(...).render`."""
