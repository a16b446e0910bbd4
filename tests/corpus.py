"""Outside test data, found through WARDKEY_CORPUS. Tests that need it are skipped without it."""

import os
from pathlib import Path

import pytest

CORPUS = Path(os.environ.get("WARDKEY_CORPUS") or "no-corpus")
FHIR = CORPUS / "fhir"

needs_corpus = pytest.mark.skipif(not FHIR.is_dir(), reason="WARDKEY_CORPUS is not set")
