"""The gate's tables, and the only code that holds a record key. It decides nothing: its callers have asked first."""
