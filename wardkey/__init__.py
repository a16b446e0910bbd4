"""The assembled product: settings, commands, portal, API, verifier and demo."""
