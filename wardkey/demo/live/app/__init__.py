"""The demo's SMART app. It is a page on another origin, whose script launches and reads as any maker's would."""

from functools import partial
from http import HTTPStatus
from importlib.resources import files
from typing import Any

import msgspec

from ehr.smart import registry
from policies.actors import operator
from wardkey.demo.live.loopback import Handler, serve_in_a_thread
from wardkey.serving.ports import ADDRESS

NAME, CLIENT_ID = "Pressure Diary", "demo-pressure-diary"
SCOPES = ("launch", "patient/Patient.r", "patient/Observation.rs", "patient/MedicationRequest.rs")

_FILES = {
    "/": ("index.html", "text/html"),
    "/app.js": ("app.js", "text/javascript"),
    "/app.css": ("app.css", "text/css"),
}


def start(port: int) -> None:
    """Serves the app for the Wardkey on that port, and registers it at its present address."""
    servers = [f"http://{host}:{port}/fhir" for host in (ADDRESS, "localhost")]
    settings = msgspec.json.encode({"clientId": CLIENT_ID, "scope": " ".join(SCOPES), "servers": servers})
    url = serve_in_a_thread(partial(_Handler, settings)) + "/"
    app = registry.Registration(
        client_id=CLIENT_ID, name=NAME, maker="Wardkey's demo", users=("patients", "staff"), scopes=SCOPES,
        launch_url=url, redirect_urls=(url,),
    )  # fmt: skip
    registry.register(by=operator(), app=app)


class _Handler(Handler):
    def __init__(self, settings: bytes, *arguments: Any) -> None:
        self._settings = settings
        super().__init__(*arguments)

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/settings.json":
            self.answer(HTTPStatus.OK, "application/json", self._settings)
        elif path in _FILES:
            name, content_type = _FILES[path]
            self.answer(HTTPStatus.OK, f"{content_type}; charset=utf-8", (files(__name__) / name).read_bytes())
        else:
            self.send_error(HTTPStatus.NOT_FOUND)
