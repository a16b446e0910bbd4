"""The log's formats. Pure code, which the offline verifier shares."""
