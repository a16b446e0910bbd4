"""The administrator's pages: staff accounts, organisations and imports. None of them asks the gate for a record."""
