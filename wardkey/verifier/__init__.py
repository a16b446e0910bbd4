"""`wardkey-verify`: checks an export, a receipt or a statement offline. It needs msgspec and cryptography alone."""
