"""The size of the hospital, and how much happens in its day."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from benchmarks.hospital.model.population import Population


@dataclass(frozen=True)
class Plan:
    population: Population
    staff: int
    wards: int
    beds: int
    signed_in_on_a_ward: int  # how many of each ward's staff use the portal; all of them use the API
    patients_with_accounts: int
    referred: int  # to the partner
    seconds: float
    counts: Mapping[str, int]  # how often each scene is played
    handover_seconds: int  # what is left of the policy's 30 minutes when a move is reported
    settings: Mapping[str, str] = field(default_factory=dict)

    def lasting(self, seconds: float) -> "Plan":
        """A longer or shorter day at the same pace."""
        counts = {scene: max(1, round(count * seconds / self.seconds)) for scene, count in self.counts.items()}
        return replace(self, seconds=seconds, counts=counts)


FULL = Plan(
    population=Population(patients=20_000),
    staff=1500,
    wards=15,
    beds=300,
    signed_in_on_a_ward=4,
    patients_with_accounts=30,
    referred=200,
    seconds=600,
    counts={
        "clinician in the API": 4800,
        "clinician in the portal": 2400,
        "clinician in an app": 300,
        "others in the API": 1200,
        "others in the portal": 600,
        "list": 300,
        "vital signs": 600,
        "admission, transfer or discharge": 600,
        "result": 1800,
        "merge": 10,
        "consent": 200,
        "note review": 60,
        "emergency": 200,
        "change of staff": 20,
    },
    handover_seconds=15,
)

SMALL = Plan(
    population=Population(patients=30, median_records=40),
    staff=19,
    wards=2,
    beds=6,
    signed_in_on_a_ward=2,
    patients_with_accounts=2,
    referred=5,
    seconds=14,
    counts={
        "clinician in the API": 40,
        "clinician in the portal": 20,
        "clinician in an app": 4,
        "others in the API": 27,
        "others in the portal": 16,
        "list": 6,
        "vital signs": 6,
        "admission, transfer or discharge": 12,
        "result": 14,
        "merge": 1,
        "consent": 8,
        "note review": 2,
        "emergency": 4,
        "change of staff": 2,
    },
    handover_seconds=1,
    # A job whose worker was killed is taken up soon, and a crowded test machine does not pass for a frozen process.
    settings={"WARDKEY_JOB_LEASE_SECONDS": "5", "WARDKEY_STALL_SECONDS": "120"},
)
