"""Clinicians in a SMART app, launched from a chart. The app keeps its token, and tries it on other charts too."""

from base64 import urlsafe_b64encode
from dataclasses import replace
from hashlib import sha256
from urllib.parse import parse_qs, urlencode, urlsplit

from benchmarks.hospital.clients.web import FORM, ORIGIN, Answer, Program, Refused
from benchmarks.hospital.day import Day, Turn, User, persistently
from benchmarks.hospital.model.state import Chart
from benchmarks.hospital.scenes import api, casting

_TYPES = frozenset({"Patient", "Observation", "Condition", "MedicationRequest"})
_SCOPE = " ".join(["launch", *(f"patient/{type_}.rs" for type_ in sorted(_TYPES))])
_ADDRESS = "https://trends.example/"  # never fetched: the rehearsal reads the redirects that lead there
REGISTRATION = ("--for", "staff", "--launch", f"{_ADDRESS}launch", "--redirect", _ADDRESS, "--scope", _SCOPE)


def use(day: Day, turn: Turn) -> None:
    if day.apps:  # its user may have gone off shift since, or its patient home
        earlier = turn.rng.choice(list(day.apps))
        assert earlier.reader.app_chart
        api.read_something(day, earlier, earlier.reader.app_chart, turn.rng)
    ward = turn.rng.choice(day.wards)
    user, chart = casting.working_on(day, ward, turn.rng, signed_in=True), casting.patient_on(day, ward, turn.rng)
    with day.acting(user, chart, "the launch of an app"):
        token = persistently(lambda: _launch(day, user, chart, turn.rng.randbytes(32).hex()))
        app = User(replace(user.reader, app_chart=chart, app_types=_TYPES), user.id, Program(day.web, token))
        day.apps.append(app)
        day.begin(lambda: api.read_everything(day, app, chart))
        day.begin(lambda: api.read_everything(day, app, casting.patient_on(day, ward, turn.rng)))


def _launch(day: Day, user: User, chart: Chart, verifier: str) -> str:
    tab = user.portal.get(f"/patients/{day.id_of(chart)}/apps/")
    button = {"app": tab.expect(200).find(r'name="app" value="([^"]+)"')}
    launch = _parameter(user.portal.submit(tab, button, f"{tab.path}launch/"), "launch")
    challenge = urlsafe_b64encode(sha256(verifier.encode()).digest()).rstrip(b"=").decode()
    client = {"client_id": day.app, "redirect_uri": _ADDRESS}
    request = {"response_type": "code", "scope": _SCOPE, "state": challenge, "aud": f"{ORIGIN}/fhir", "launch": launch}
    request |= {"code_challenge": challenge, "code_challenge_method": "S256"}
    approval = user.portal.get(f"/oauth/authorize?{urlencode(client | request)}").expect(303).headers["Location"]
    code = _parameter(user.portal.get(approval, repeat=False), "code")
    exchange = urlencode(client | {"grant_type": "authorization_code", "code": code, "code_verifier": verifier})
    answer = day.web.send("POST", "/oauth/token", FORM, exchange.encode(), repeat=False)
    return str(answer.expect(200).json()["access_token"])


def _parameter(redirect: Answer, name: str) -> str:
    parameters = parse_qs(urlsplit(redirect.expect(302, 303).headers["Location"]).query)
    if name not in parameters:
        raise Refused(f"{redirect.path} led to the app with {parameters}")
    return parameters[name][0]
