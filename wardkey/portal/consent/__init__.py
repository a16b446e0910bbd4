"""A patient's privacy pages, which proxies and the privacy officer also use."""
