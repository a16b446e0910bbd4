"""A mistyped setting stops Wardkey with its name, and every setting is in the manual."""

import re

import environ
import pytest

from tests.installation import ROOT
from wardkey.environment import number, switch, time_zone


@pytest.mark.parametrize(
    ("read", "text", "value"),
    [(switch, "True\n", True), (switch, "off", False), (number, " 30", 30), (number, "", None), (time_zone, "", "UTC")],
)
def test_a_value_is_read_as_people_write_it(monkeypatch, read, text, value):
    monkeypatch.setenv("WARDKEY_SOME", text)
    assert read(environ.Env(), "WARDKEY_SOME") == value


@pytest.mark.parametrize(
    ("read", "text"),
    [(switch, "ture"), (number, "30s"), (number, "0"), (time_zone, "Chicago"), (time_zone, "America")],
)
def test_a_bad_value_is_refused_by_name(monkeypatch, read, text):
    monkeypatch.setenv("WARDKEY_SOME", text)
    with pytest.raises(SystemExit, match="WARDKEY_SOME must"):
        read(environ.Env(), "WARDKEY_SOME")


def test_every_variable_that_the_settings_read_is_in_the_manual():
    files = ("wardkey/settings.py", "wardkey/signin_settings.py", "wardkey/siem/settings.py", "privacy/keys/vault.py")
    source = "".join((ROOT / name).read_text() for name in files)
    read = set(re.findall(r'(?:env\.[\w.]+\(|\(env, |_variable\()"([A-Z_]+)"', source))
    listed = set(re.findall(r"`([A-Z_]+)`", (ROOT / "docs/reference/settings.md").read_text()))
    assert len(read) > 30 and read - listed == set()
