"""Programs that call the API: their keys, scopes and tokens."""
