"""Reads tables as people save them, in CSV or xlsx. `finding.open_sheet` is the way in; `ehr.spreadsheets` writes."""
