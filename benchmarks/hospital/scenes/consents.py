"""Patients give and withdraw consents, in the portal and the API, and notes are reviewed for sharing."""

from contextlib import suppress
from random import Random

from benchmarks.hospital.clients import resources
from benchmarks.hospital.clients.resources import KEY_SYSTEM, Json
from benchmarks.hospital.clients.web import Interrupted
from benchmarks.hospital.day import Day, Turn, User, persistently
from benchmarks.hospital.model import medicine
from benchmarks.hospital.model.population import Record
from benchmarks.hospital.model.state import Block, Chart, Choice, Hide, Share
from benchmarks.hospital.scenes import api, casting


def change_mind(day: Day, turn: Turn) -> None:
    """The person whom the choice concerns most reads the chart meanwhile."""
    patient = turn.rng.choice(day.users["patient"])
    chart = patient.reader.own_chart
    assert chart
    concerned = casting.working_on(day, chart.ward.last or day.wards[0], turn.rng)
    earlier = [choice for user, choice in day.given if user is patient]
    choice = turn.rng.choice(earlier) if earlier and turn.number % 2 else _new_choice(chart, concerned, turn.rng)
    if isinstance(choice, Share):
        concerned = day.one(choice.role)
    elif isinstance(choice, Block):
        concerned = next(one for staff in day.ward_staff.values() for one in staff if one.reader.name == choice.user)
    with api.watching(day, concerned, chart):
        if (patient, choice) in day.given:
            stands = choice == Hide(chart.person.refuses)  # the imported consent says the same
            with chart.choices.changing(chart.choices.last if stands else chart.choices.last - {choice}):
                _withdraw(day, patient, chart, day.given.pop((patient, choice)), in_portal=turn.rng.random() < 0.5)
        elif isinstance(choice, Hide):
            with chart.choices.changing(chart.choices.last | {choice}), chart.add([api.TODAYS_CONSENT]).changing(True):
                day.given[patient, choice] = _hide_in_portal(day, patient, chart, choice)
        else:
            record = Record(f"0-{next(day.serial)}", "Consent")
            with chart.choices.changing(chart.choices.last | {choice}), chart.add([record]).changing(True):
                day.given[patient, choice] = _give(day, patient, chart, record, _provision(choice, concerned))


def review_note(day: Day, turn: Turn) -> None:
    """The reviewer marks the sensitive sentence, if the note has one. The partner then gets the note without it."""
    reviewer = turn.rng.choice(day.users["patient"])
    chart = reviewer.reader.own_chart
    assert chart
    # A clerk may review only a note that no consent restricts, so the patients who change their minds review their own.
    settled = [one for one in day.referred[len(day.users["patient"]) + 1 :] if not one.choices.last]
    if turn.number % 2 and settled:
        reviewer, chart = day.one("medical-records"), turn.rng.choice(settled)
    notes = [one for one in chart.history if one.type == "DocumentReference"]
    note = turn.rng.choice([one for one in notes[:4] if one.key not in chart.reviewed_notes.last] or notes)
    found = reviewer.api.get(f"/fhir/DocumentReference?patient={day.id_of(chart)}&identifier={KEY_SYSTEM}%7C{note.key}")
    path = f"/patients/{day.id_of(chart)}/notes/review/{found.expect(200).json()['entry'][0]['resource']['id']}/"

    def review() -> None:
        page, marks = reviewer.portal.get(path), {"marks": ""}
        if note.about:
            page = reviewer.portal.submit(
                page, marks | {"words": medicine.SENSITIVE[note.about].sentence, "mark": note.about}
            )
            marks = {}
        reviewer.portal.submit(page, marks | {"confirm": ""}).expect(302)

    with (
        api.watching(day, day.one("partner"), chart),
        chart.reviewed_notes.changing(chart.reviewed_notes.last | {note.key}),
    ):
        persistently(review)


def _new_choice(chart: Chart, clinician: User, rng: Random) -> Choice:
    category = rng.choice(chart.person.categories)
    choices: list[Choice] = [Hide(category), Hide(category), Block(clinician.reader.name)]
    return rng.choice([*choices, Share(category, "partner"), Share(category, "insurer")])


def _provision(choice: Share | Block, concerned: User) -> Json:
    recipient = f"role:{choice.role}" if isinstance(choice, Share) else f"user:{concerned.id}"
    reference = {"identifier": {"system": "urn:wardkey:recipient", "value": recipient}}
    actor = [{"role": resources.hl7("v3-ParticipationType", "IRCP"), "reference": reference}]
    if isinstance(choice, Block):
        return {"type": "deny", "actor": actor}
    opened = {"type": "permit", "securityLabel": resources.labels([choice.category])}
    return {"type": "permit", "actor": actor, "provision": [opened]}


def _give(day: Day, patient: User, chart: Chart, record: Record, provision: Json) -> str:
    consent = resources.consent(day.id_of(chart), provision) | {
        "identifier": [{"system": KEY_SYSTEM, "value": record.key}]
    }
    once = {"If-None-Exist": f"identifier={KEY_SYSTEM}|{record.key}"}
    return str(patient.api.send("POST", "/fhir/Consent", consent, once).expect(200, 201).json()["id"])


def _hide_in_portal(day: Day, patient: User, chart: Chart, choice: Hide) -> str:
    """After an outage the patient looks whether the choice was saved before they enter it again."""

    def in_force() -> set[str]:
        found = patient.api.get(f"/fhir/Consent?patient={day.id_of(chart)}&status=active").expect(200).json()
        return {one["resource"]["id"] for one in found.get("entry", ())}

    def hide() -> str:
        if not (new := in_force() - before):
            form = patient.portal.get(f"/patients/{day.id_of(chart)}/privacy/hide/")
            summary = patient.portal.submit(form, {"who": "everyone", "what": choice.category})
            patient.portal.submit(summary, {"step": "confirm"}).expect(302)
            new = in_force() - before
        [id_] = new
        return id_

    before = in_force()
    return persistently(hide)


def _withdraw(day: Day, patient: User, chart: Chart, id_: str, *, in_portal: bool) -> None:
    """A patient whose form is cut off by an outage withdraws through the API instead."""
    if in_portal:
        with suppress(Interrupted):
            question = patient.portal.get(f"/patients/{day.id_of(chart)}/privacy/choices/{id_}/withdraw/")
            patient.portal.submit(question, {"step": "confirm"}).expect(302)
            return
    consent = patient.api.get(f"/fhir/Consent/{id_}").expect(200).json()
    del consent["meta"]
    patient.api.send("PUT", f"/fhir/Consent/{id_}", consent | {"status": "inactive"}).expect(200)
