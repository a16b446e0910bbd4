import json
import logging

from django.test import Client

from wardkey.logs import DiscreetFormatter


def test_a_request_is_logged_by_its_route_and_never_its_path_or_query(db, caplog):
    with caplog.at_level(logging.INFO, "wardkey.requests"):
        Client().get("/fhir/Patient/abc123?name=Quennell")
    [line] = map(DiscreetFormatter().format, caplog.records)
    assert json.loads(line).items() >= {"route": "fhir/<name>/<record>", "status": 401}.items()
    assert "abc123" not in line
    assert "Quennell" not in line


def test_an_error_is_logged_by_type_and_place_and_never_its_text(caplog):
    try:
        int("Quennell")
    except ValueError:
        logging.getLogger("wardkey.test").exception("a step failed")
    [line] = map(DiscreetFormatter().format, caplog.records)
    [error] = json.loads(line)["errors"]
    assert (error["type"], "test_logs.py" in error["at"][0], "Quennell" in line) == ("builtins.ValueError", True, False)
