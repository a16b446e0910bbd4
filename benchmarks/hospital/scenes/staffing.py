"""The staff directory, which speaks SCIM: it sends everyone, and during the day some leave or change wards."""

from collections.abc import Mapping, Sequence

from benchmarks.hospital.clients.resources import Json
from benchmarks.hospital.day import Day, Turn
from benchmarks.hospital.model.facts import Fact
from benchmarks.hospital.model.state import Duty
from benchmarks.hospital.scenes import api
from benchmarks.hospital.scenes.casting import patient_on

_SCHEMAS = "urn:ietf:params:scim:"
_SCIM = {"Content-Type": "application/scim+json"}


def provision(day: Day, users: Sequence[str], groups: Mapping[str, Sequence[str]]) -> None:
    def create(type_: str, attributes: Json) -> str:
        body = {"schemas": [f"{_SCHEMAS}schemas:core:2.0:{type_}"], **attributes}
        return str(day.directory.send("POST", f"/scim/v2/{type_}s", body, _SCIM).expect(201).json()["id"])

    day.scim_ids = {
        name: create("User", {"userName": name, "displayName": name.title(), "active": True}) for name in users
    }
    for name, members in groups.items():
        listed = [{"value": day.scim_ids[member]} for member in members]
        day.scim_ids[name] = create("Group", {"displayName": name, "members": listed})


def change(day: Day, turn: Turn) -> None:
    """A nurse leaves the hospital, or moves to the next ward, which has no shifts for her and so no limit of time."""
    place = turn.number % len(day.wards)
    old, new = day.wards[place], day.wards[place - 1]
    staying = (one for one in day.ward_staff[old] if one.reader.is_active.last and len(one.reader.duties) == 1)
    user = turn.rng.choice([one for one in staying if one.reader.role == "nurse" and not one.browser])
    reader, member = user.reader, [{"value": day.scim_ids[user.reader.name]}]
    if turn.number % 2:
        with api.watching(day, user, patient_on(day, old, turn.rng)), reader.is_active.changing(False):
            _patch(day, f"Users/{day.scim_ids[reader.name]}", {"op": "replace", "path": "active", "value": False})
        return
    with api.watching(day, user, patient_on(day, old, turn.rng)), reader.duties[0].is_member.changing(False):
        _patch(day, f"Groups/{day.scim_ids[old]}", {"op": "remove", "path": "members", "value": member})
    reader.duties.append(duty := Duty(new, Fact(False), Fact(True)))
    with api.watching(day, user, patient_on(day, new, turn.rng)), duty.is_member.changing(True):
        _patch(day, f"Groups/{day.scim_ids[new]}", {"op": "add", "path": "members", "value": member})


def _patch(day: Day, path: str, operation: Json) -> None:
    body = {"schemas": [f"{_SCHEMAS}api:messages:2.0:PatchOp"], "Operations": [operation]}
    day.directory.send("PATCH", f"/scim/v2/{path}", body, _SCIM).expect(200, 204)
