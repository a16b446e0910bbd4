"""Lists the routes, and makes a working address for each in the hospital of tests/hospital.py."""

import re

from django.urls import URLResolver, get_resolver
from django.utils.timezone import localdate

from audit.models import Event
from ehr import gate
from ehr.administration.provisioning import groups
from ehr.consent.proxies import Terms, invite_proxy
from ehr.consent.recording import active_consents
from ehr.feeds.register import set_feed
from ehr.importers.uploads import upload
from ehr.models import Review
from ehr.oversight.erasure.requests import ask_erasure, erase
from ehr.oversight.reports.disclosures import Outside, record_disclosure
from ehr.workflows.charting import order
from policies.actors import operator
from policies.engine.events import HOME
from tests import desks, stays
from tests.apps import App
from tests.mlops import neighbours, research, runs
from tests.partner import Partner
from tests.ward import admit


def make_arguments(hospital):
    """What stands for each `<argument>`: by its name, or by (route, name) where one route needs its own."""
    patient = hospital.patients["showcase"]
    notes = gate.read(hospital.actor("doctor"), gate.Search(patient, ["DocumentReference"])).resources
    unlabelled = next(note for note in notes if "unlabelled" in str(note["meta"]))
    terms = Terms(until=localdate())
    proxy = invite_proxy(by=hospital.actor("patient"), patient=patient, name="Rosa Márquez", terms=terms).account
    return {
        "consent": active_consents(hospital.actor("patient"), patient)[0]["id"],
        "proxy": proxy.id,
        "patient": patient,
        "role": "nurse",
        "ward": lambda: stays.add("4W")[0],
        "rule": "chart",
        "slug": "medicines",
        "name": "DocumentReference",
        "record": unlabelled["id"],
        "number": 0,
        "version": 1,
        "group": "referred",
        "client": Partner().id,
        "app": lambda: App().id,
        "feed": lambda: set_feed(by=operator(), name="adt", port=2575).name,
        "export": "0" * 32,
        "file": "notices.ndjson",
        "rest": "no/such/route/at/all",
        **desk_arguments(hospital),
        **administration_arguments(hospital),
        **erasure_arguments(hospital),
        **log_arguments(hospital, patient),
        **research_arguments(hospital),
        "joint": lambda: neighbours.released(hospital.actor("researcher"), "medical-costs"),
        "run": lambda: runs.proposed("medical-costs", target="charges"),
        "model": lambda: runs.shelved().id,
    }


def desk_arguments(hospital):
    """Functions, so that each is made only for the route that needs it."""
    at, officer = desks.of_hospital(hospital), hospital.actor("privacy-officer")
    records = {
        "desk/coverage/<record>/": at.cover,
        "add/encounter/<record>/close/": at.open,
        "add/order/<record>/complete/": lambda: order(
            by=at.doctor, patient=at.patient, department="radiology", test="CT"
        ),
        "stop/<record>/": at.prescribe,
        "dispense/<record>/": at.prescribe,
        "withdraw/<record>/": lambda: at.refer(hospital.actor("nurse")),
        "remainder/<record>/": lambda: at.claim(at.visit()),
        "bill/<record>/": at.visit,
        "adjudicate/<record>/": lambda: at.claim(at.visit()),
    }
    linked = {
        ("patients/<patient>/linked/", "patient"): lambda: desks.link(at.reception, officer, at.patient, admit().id)
    }
    return linked | {(f"patients/<patient>/{route}", "record"): make for route, make in records.items()}


def administration_arguments(hospital):
    job = upload(by=hospital.actor("admin"), files=[], source="default")
    group = groups.add(by=hospital.actor("admin"), name="Nurses", external_id=None, members=[])
    own = {("administration/groups/<group>/", "group"): group}
    return own | {"account": hospital.accounts["stranger"], "organisation": HOME, "upload": job}


def log_arguments(hospital, patient):
    disclosure = Outside(localdate(), "County Court", "", "Dates of visits", "Court order")
    record_disclosure(by=hospital.actor("privacy-officer"), patient=patient, disclosure=disclosure)
    event = Event.objects.get(chain=patient, act="disclose")
    return {"event": event.id, "entry": event.seq}


def erasure_arguments(hospital):
    waiting, erased = admit().id, admit().id
    for patient in (waiting, erased):
        ask_erasure(by=operator(), patient=patient)
    erase(by=hospital.actor("privacy-officer"), patient=erased)
    return {"review": Review.objects.get(owner=waiting).id, "erased": erased}


def research_arguments(hospital):
    name, researcher = research.uploaded().name, hospital.actor("researcher")
    released, waiting = (research.ask(researcher, name, epsilon=epsilon).release.id for epsilon in ("1", "2"))
    own = {"dataset": name, "budget": name, "user": "researcher", "release": released}
    return own | {("budgets/requests/<release>/", "release"): waiting}


def routes(resolver=None, prefix=""):
    for entry in (resolver or get_resolver()).url_patterns:
        route = prefix + str(entry.pattern)
        yield from routes(entry, route) if isinstance(entry, URLResolver) else [(route, entry.callback)]


def address(route, arguments):
    def value(match):
        found = arguments[route, match[1]] if (route, match[1]) in arguments else arguments[match[1]]
        return str(found() if callable(found) else found)

    return "/" + re.sub(r"<(?:\w+:)?(\w+)>", value, route)
