"""The report of an import: what was stored, and what was rejected and why."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ehr.gate.stays.following import Unheeded
from ehr.metadata.submissions import Place

OUTCOMES = ("created", "updated", "unchanged", "withdrawn", "merged")  # the last counts charts

_UNHEEDED: dict[Unheeded, str] = {
    "untrusted": (
        "imported history grants no access. For patients who are in the hospital now, run `wardkey import` again with"
        " `--admits`, or with the `--source` of a feed that admits"
    ),
    "old": (
        "a stay with no news for months is taken for history that was never closed. For a patient who is still here,"
        " import a current record with `--admits`, or have reception admit them"
    ),
    "no ward": (
        "the place is none of the wards. Add it with `wardkey ward add CODE`, and its members have the patient at once."
        " If the Encounter names no place, reception can admit the patient"
    ),
}


class Remark(NamedTuple):
    file: str
    line: int
    reason: str  # quotes no patient data, so it is safe to print and log

    @classmethod
    def at(cls, place: Place, reason: str) -> "Remark":
        return cls(place.file, place.line, f"{place.entry}: {reason}" if place.entry else reason)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.reason}"


@dataclass
class Receipt:
    """What one delivery has done, or several whose receipts have been added up."""

    outcomes: Counter[str] = field(default_factory=Counter)
    notices: list[Remark] = field(default_factory=list)
    patients: dict[str, str] = field(default_factory=dict)  # Wardkey's id, with the source's if a Patient came too
    directory_types: set[str] = field(default_factory=set)  # the types that it sent to the directory
    changed_types: set[str] = field(default_factory=set)  # those of them that had a new or changed record
    stays: dict[str, Unheeded] = field(default_factory=dict)  # by the Encounter's id

    def add(self, other: "Receipt") -> None:
        self.outcomes.update(other.outcomes)
        self.notices += other.notices
        self.stays |= other.stays
        for chart, key in other.patients.items():
            self.patients[chart] = key or self.patients.get(chart, "")


@dataclass
class Report(Receipt):
    rejected: list[Remark] = field(default_factory=list)

    @property
    def advice(self) -> list[str]:
        """For open inpatient stays that let no ward in: how many, why, and what to do."""
        counts = Counter(self.stays.values())
        return [
            f"{counts[why]:,} open stay{' lets' if counts[why] == 1 else 's let'} no ward in: {advice}."
            for why, advice in _UNHEEDED.items()
            if counts[why]
        ]

    def as_json(self) -> dict[str, Any]:
        return {
            **{outcome: self.outcomes[outcome] for outcome in OUTCOMES},
            "rejected": [remark._asdict() for remark in sorted(self.rejected)],
            "notices": [remark._asdict() for remark in sorted(self.notices)],
            "patients": list(self.patients),
            **({"advice": advice} if (advice := self.advice) else {}),
        }
