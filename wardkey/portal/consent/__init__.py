"""A patient's privacy pages, which a proxy and the privacy officer use too: audience, consents, proxies and log."""
