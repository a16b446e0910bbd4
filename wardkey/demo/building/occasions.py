"""What happened once in the demo's last month, so that administrators, officers and researchers have a past."""

import io
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta

from django.utils.timezone import localdate
from joserfc.jwk import ECKey
from msgspec import structs

from ehr import gate
from ehr.administration import partners, staffing
from ehr.administration.provisioning import groups, mappings
from ehr.consent import drafting
from ehr.consent.drafting import Days, Draft, Named
from ehr.fhir.codec import encode
from ehr.fhir.systems import CVX
from ehr.importers.importer import DEFAULT_SOURCE
from ehr.importers.uploads import upload
from ehr.jobs import attempts
from ehr.metadata.submissions import Submission
from ehr.notes.reviewing import ask_for_review
from ehr.oversight import reviews
from ehr.oversight.alerts.flags import flag
from ehr.oversight.erasure.requests import set_hold
from ehr.oversight.reports.disclosures import Outside, record_disclosure
from ehr.smart import registry
from ehr.workflows.emergency import break_glass
from mlops.datasets import catalogue
from mlops.releases import requesting
from mlops.releases.pricing import priced
from mlops.releases.queries import Question
from mlops.releases.spending import set_budget
from mlops.training import coordinating
from policies.accounts.users import add_account, set_home_address
from policies.actors import Actor, operator
from policies.editing import versions
from policies.engine.rules.budget_rules import RECORDS
from policies.oauth.client_keys import read_keys
from policies.oauth.clients import Terms
from policies.wards.wards import ward_ids
from privacy.dp.cost import EPSILON
from wardkey.demo.building.hospital import Hospital
from wardkey.demo.live.rota import NURSES
from wardkey.demo.synthetic import PARTNER, WARDS
from wardkey.demo.synthetic.fhir.elements import concept


def _open_to_research(hospital: Hospital) -> None:
    """Sets a budget far larger than real patients should bear, so that there is room to try things."""
    amounts = {"epsilon": 50 * EPSILON, "share": 40 * EPSILON, "unreviewed": 3 * EPSILON, "delta": None}
    set_budget(by=hospital.actor("officer"), name=RECORDS, **amounts)


def _record_paper_consents(hospital: Hospital) -> None:
    today, nurses, insurers = localdate(), Named("role:nurse", "Nurses"), Named("role:insurer", "Insurers")
    for_two_months = Days(today, today + timedelta(55))
    drafts = {
        "hiv": Draft(effect="deny", signed=today, recipients=(nurses,), categories=("HIV",)),
        "substance-use": Draft(
            effect="permit", signed=today, recipients=(insurers,), categories=("ETH",), validity=for_two_months
        ),
    }
    for story, draft in drafts.items():
        patient = hospital.stories[story]
        consent = Submission(drafting.build(draft, patient), secrets.token_hex(8))
        gate.write(hospital.actor("officer"), [gate.ChartChanges(patient, [consent])])


def _connect_the_staff_directory(hospital: Hospital) -> None:
    """It sends a group for each ward's nurses. The mapping of the last one waits for an officer."""
    directory = add_account(by=operator(), username="directory", role="admin", name="Staff directory", service=True)
    *_, last = WARDS
    for code, name in WARDS.items():
        members = [hospital.users[one.user].id for one in NURSES if one.ward == code]
        group = groups.add(by=Actor(directory.id, "demo"), name=f"Nurses of {name}", external_id=None, members=members)
        by = hospital.actor("admin") if code == last else operator()
        mappings.propose(by=by, group=group, role="nurse", wards=ward_ids([code]))


def _connect_the_partner(hospital: Hospital) -> None:
    """The private half of its key is thrown away."""
    keys, terms = (
        read_keys(ECKey.generate_key("P-384").as_pem(private=False).decode()),
        Terms(["TREAT"], ["system/*.rs"]),
    )
    partners.register(
        by=operator(), name="Referral inbox", role="partner", organisation=PARTNER, terms=terms, keys=keys
    )


def _ask(hospital: Hospital, question: Question, reason: str) -> None:
    by = hospital.actor("researcher")
    dataset = catalogue.find(by, "covid-surveillance")
    requesting.ask(by=by, dataset=dataset, query=priced(by, dataset, question), reason=reason, here=lambda *_: None)


def _release_a_statistic(hospital: Hospital) -> None:
    _ask(hospital, Question(statistic="count", by=("covid",), epsilon=1), "For the infection control committee")


def _ask_for_a_costly_statistic(hospital: Hospital) -> None:
    question = Question(statistic="mean", column="age", by=("covid",), epsilon=4)
    _ask(hospital, question, "The groups are small, so a lower epsilon would drown the difference")


def _plan_a_model(hospital: Hospital) -> None:
    """Nothing is trained until an officer approves the plan.

    Only about 60 of 200 patients were tested, and at the usual epsilon the noise would make the model unfit.
    """
    settings = {"target": "covid", "epsilon": 12, "rounds": 15, "reserve": 0.2}
    coordinating.start(
        by=hospital.actor("researcher"), name="covid-triage", dataset="covid-blood-tests", settings=settings
    )


def _use_emergency_access(hospital: Hospital) -> None:
    doctor, patient, officer = hospital.actor("doctor6"), hospital.stories["hiv"], hospital.actor("officer")
    break_glass(by=doctor, patient=patient, reason="Collapsed in the outpatient waiting room")
    gate.read(doctor, gate.Search(patient, ["AllergyIntolerance", "MedicationRequest"]))
    for review in reviews.queue(by=officer, kind="emergency").reviews:
        reviews.close_review(by=officer, review=review.id, finding="justified")


def _answer_a_court(hospital: Hospital) -> None:
    officer, patient = hospital.actor("officer"), hospital.stories["showcase"]
    court = ("County Probate Court", "1 Court Square, Springfield", "Dates of visits", "Court order")
    record_disclosure(by=officer, patient=patient, disclosure=Outside(localdate(), *court))
    set_hold(by=officer, patient=hospital.stories["abuse"], held=True, reason="Evidence for a protection order")


def _upload_vaccinations(hospital: Hospital) -> None:
    vaccine = concept(CVX, "140", "Influenza, seasonal, injectable, preservative free")
    given = {"resourceType": "Immunization", "status": "completed", "vaccineCode": vaccine}
    lines = (
        given
        | {"id": f"{one.patient}-flu-clinic", "patient": {"reference": f"Patient/{one.patient}"}}
        | {"occurrenceDateTime": localdate().isoformat()}
        for one in list(hospital.charts.values())[:3]
    )
    file = io.BytesIO(b"\n".join(map(encode, lines)))
    attempts.take(upload(by=hospital.actor("admin"), files=[("flu-clinic.ndjson", file)], source=DEFAULT_SOURCE))


def _try_the_showcase_chart(hospital: Hospital) -> None:
    """Her insurer gets her claims, and a doctor who is not hers gets nothing."""
    patient = hospital.stories["showcase"]
    gate.read(hospital.actor("insurer"), gate.Search(patient, ["Claim"]))
    with suppress(gate.Refused):
        gate.read(hospital.actor("doctor6"), gate.Search(patient, ["Condition"]))


def _raise_suspicion(hospital: Hospital) -> None:
    """Billing looks at a flagged patient, and the receptionist at a housemate."""
    stories = hospital.stories
    flag(by=hospital.actor("officer"), patient=stories["abuse"], reason="She fears that someone is trying to find her")
    gate.read(hospital.actor("billing"), gate.Search(stories["abuse"], ["Patient", "Coverage"]))
    [home] = hospital.patient_of("teenager")["address"]
    set_home_address(by=operator(), account=hospital.users["reception"], address=f"{home['line'][0]}, {home['city']}")
    gate.read(hospital.actor("reception"), gate.Search(stories["teenager"], ["Patient", "Coverage"]))


def _ask_for_notes(hospital: Hospital) -> None:
    for patient in [id_ for id_, chart in hospital.charts.items() if chart.referred][:3]:
        ask_for_review(by=hospital.actor("partner"), patient=patient)


def _ask_for_approvals(hospital: Hospital) -> None:
    """Two new colleagues, an app, and longer emergency access."""
    admin, officer = hospital.actor("admin"), hospital.actor("officer2")
    for name, role in (("Dr. Imogen Clarke", "doctor"), ("Kwame Boateng", "nurse")):
        staffing.invite(by=admin, name=name, role=role)
    app = registry.Registration(
        name="Step Diary", maker="Step Diary Ltd (synthetic)", users=("patients",),
        redirect_urls=("https://step-diary.example/",), scopes=("patient/Observation.rs",),
    )  # fmt: skip
    registry.register(by=admin, app=app)
    current = versions.current_policy(by=officer)
    versions.propose(by=officer, policy=structs.replace(current.policy, emergency_minutes=360), base=current.version)


# By how many days ago.
CALENDAR: Mapping[int, Sequence[Callable[[Hospital], None]]] = {
    30: [_open_to_research, _connect_the_staff_directory],
    28: [_record_paper_consents],
    26: [_connect_the_partner],
    19: [_use_emergency_access],
    14: [_release_a_statistic],
    12: [_answer_a_court],
    9: [_upload_vaccinations],
    5: [_try_the_showcase_chart],
    2: [_ask_for_notes, _raise_suspicion],
    1: [_ask_for_approvals, _ask_for_a_costly_statistic, _plan_a_model],
}
