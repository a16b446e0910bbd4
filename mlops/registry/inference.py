"""Running an approved model on one chart. Its inputs are what the gate shows this clinician, and nothing more."""

from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from django.utils.timezone import get_current_timezone, localdate, localtime

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, text
from ehr.workflows import saving
from ehr.workflows.saving import CareError, put, reference
from mlops.datasets import catalogue
from mlops.datasets.definitions import Claims, Definition, Has, HasEach, Result, Source, Trait, When
from mlops.datasets.schema import Column, listed
from mlops.datasets.sensitivity import sensitive_columns
from mlops.registry import registered
from mlops.registry.registered import ModelVersion
from policies.actors import Actor
from policies.ledger import Chain

if TYPE_CHECKING:
    from mlops.datasets.derivation import Trace
    from mlops.modelling.features import Rows

MODEL_SYSTEM = "urn:wardkey:model"
MISSING_INPUT, ESTIMATE = f"{MODEL_SYSTEM}/missing-input", f"{MODEL_SYSTEM}/estimate"
DECISION_SUPPORT = "Decision support, not a diagnosis."
_NOT_SHOWN, _PERHAPS_WITHHELD = "not shown to your role", "none is shown, but a restriction applies"
_MARK = {"system": "urn:wardkey:tag", "code": "decision-support", "display": DECISION_SUPPORT}


class Input(NamedTuple):
    column: Column
    shown: str  # the value, or why there is none
    known: bool
    clinical: bool
    time: int | None
    basis: tuple[str, ...]
    unmeasured: bool = False  # whether the chart shows that nobody recorded it, which a model can learn from


@dataclass(frozen=True)
class Case:
    row: "Rows"
    inputs: list[Input]
    when: datetime

    @property
    def missing(self) -> list[Input]:
        return [one for one in self.inputs if not one.known]

    @property
    def unknown(self) -> frozenset[str]:
        """The inputs that are missing here, but may well have been measured."""
        return frozenset(one.column.name for one in self.missing if not one.unmeasured)

    @property
    def too_little(self) -> str | None:
        """On an empty chart a model would only describe the average patient who has no results."""
        known, total = [one for one in self.inputs if one.known], len(self.inputs)
        # That no diagnosis is recorded is true of an empty chart too, so some input must stand on a record.
        bare = any(one.clinical for one in self.inputs) and not any(one.basis for one in known)
        if 3 * len(known) < total or bare:
            return (
                f"The chart has {len(known)} of this model's {total} inputs. It needs a third of them, and more than"
                " demographics. Record the missing ones first."
            )
        return None


def approved(model: str) -> ModelVersion:
    for one in registered.in_use():
        if model in (one.id, one.label):
            return one
    raise CareError("This model is not approved for use, or no longer is.")


def definition_of(model: ModelVersion) -> Definition:
    definition = catalogue.by_id(model.dataset).definition
    assert definition is not None  # or it could not have been approved
    return definition


def gather(model: ModelVersion, release: gate.Release, day: date | None = None) -> Case:
    """Builds the inputs from a read of the Patient and the definition's types. Results are sought around `day`."""
    from mlops.datasets.derivation import Deriver  # NumPy, which most web processes never need
    from mlops.datasets.table import missing_value

    definition, when = definition_of(model), localtime()
    if day and definition.rows and day != localdate():
        if not date(1970, 1, 2) <= day < localdate():
            raise CareError("Choose today or an earlier day.", "day")
        when = datetime.combine(day, time(12), get_current_timezone())
    patient = next((one for one in release.resources if one["resourceType"] == "Patient"), {})
    died = text(patient, "deceasedDateTime")[:4]
    person = patient | {"birthDate": text(patient, "birthDate")[:4], "deceasedDateTime": died}
    person["deceasedBoolean"] = bool(died) or patient.get("deceasedBoolean") is True
    row, traces = Deriver(definition, when.year).row_at(person, release.resources, int(when.timestamp() * 1000))
    sources = dict(zip((one.name for one in definition.schema.columns), definition.sources, strict=True))
    doubtful = sensitive_columns(definition) if release.restricted else {}
    inputs = [
        Input(column, _PERHAPS_WITHHELD, False, True, None, ())
        if column.name in doubtful and not traces[column.name].records
        else _input(column, sources[column.name], row[column.name][0], traces[column.name], release)
        for column in model.card.plan.recipe.inputs
    ]
    for column in (
        one.column for one in inputs if one.shown in (_NOT_SHOWN, _PERHAPS_WITHHELD) and one.column.type != "list"
    ):
        row[column.name] = missing_value(column)  # where the deriver, given no records, put 0 or no
    return Case(row, inputs, when)


def assess(*, by: Actor, patient: str, model: str, day: date | None = None) -> str:
    """Stores the result as a RiskAssessment, and returns its id. Raises `Refused` or `CareError`."""
    from mlops.modelling.model import Model

    chosen = approved(model)
    types = {"Patient", *definition_of(chosen).types}
    release = gate.read(by, gate.Search(patient, types, logged={"model": chosen.label}))
    case = gather(chosen, release, day)
    if case.too_little:
        raise CareError(case.too_little)
    (estimate,) = Model.load(chosen.card.plan.recipe, chosen.package.weights).predict(case.row, case.unknown)

    def still_approved(chain: Chain, _: object) -> None:
        approved(chosen.id)

    resource = _assessment(by, chosen, release, case, float(estimate))
    return saving.add(by, patient, [saving.new(resource)], still_approved)[0]


def _input(column: Column, source: Source, cell: Any, trace: "Trace", release: gate.Release) -> Input:
    clinical = not isinstance(source, Trait | When)
    kind = source.type if isinstance(source, Has | HasEach) else "Claim" if isinstance(source, Claims) else None
    gap, unmeasured = "", False
    if kind and kind not in release.readable:
        gap = _NOT_SHOWN
    elif isinstance(source, Result) and trace.foreign_unit is not None:
        gap = f"recorded in {trace.foreign_unit[:20] or 'no unit'}, and the model takes {listed(source.units)}"
    elif trace.value in (None, "") or (column.type == "category" and cell < 0):
        gap, unmeasured = "not recorded", not release.restricted
        if isinstance(source, Result) and source.pick == "nearest":
            gap = f"none within {source.days} days"
    if gap:
        return Input(column, gap, False, clinical, None, (), unmeasured)
    if column.type == "list":
        shown = ", ".join(name for name, held in zip(column.categories, cell, strict=True) if held) or "none recorded"
    elif column.type == "category":
        shown = column.categories[cell]
    elif trace.comparator:
        shown = f"{trace.comparator[:2]}{trace.value:g}, which is taken as {cell:g}"
    elif column.minimum <= trace.value <= column.maximum:
        shown = f"{cell:g}" + (" by the year's end" if source == Trait("age") else "")  # as in training
    else:
        shown = f"{trace.value:g}, which is outside the model's range and taken as {cell:g}"
    basis = tuple(f"{one['resourceType']}/{one['id']}" for one in trace.records)
    return Input(column, shown, True, clinical, trace.time, basis)


def _assessment(by: Actor, model: ModelVersion, release: gate.Release, case: Case, estimate: float) -> Resource:
    """Builds the RiskAssessment. It cites its inputs, so it inherits their sensitivity labels."""
    notes = [DECISION_SUPPORT]
    if case.missing:
        notes.append(f"Missing inputs: {', '.join(one.column.label for one in case.missing)}.")
    if release.restricted:
        notes.append("A restriction applied to this chart, so the model may not have seen all of it.")
    if bias := model.card.possible_bias:
        notes.append(bias)
    named = f"{model.name}, version {model.version}"
    resource = {
        "resourceType": "RiskAssessment",
        "meta": {"tag": [_MARK]},
        "status": "final",
        "code": {"text": f"Model estimate: {model.card.plan.recipe.target.label}"},
        "method": {
            "coding": [{"system": MODEL_SYSTEM, "code": model.id, "version": str(model.version), "display": named}],
            "text": named,
        },
        "subject": reference("Patient", release.patient),
        "occurrenceDateTime": case.when.isoformat(timespec="seconds"),
        "performer": saving.signature(by),
        "prediction": [_prediction(model, estimate) | {"rationale": " ".join(notes)}],
    }
    return put(
        resource,
        extension=[{"url": MISSING_INPUT, "valueString": one.column.label} for one in case.missing],
        basis=[{"reference": one} for one in dict.fromkeys(cited for one in case.inputs for cited in one.basis)],
    )


def _prediction(model: ModelVersion, estimate: float) -> Element:
    recipe, threshold = model.card.plan.recipe, model.card.threshold
    if not recipe.classifies:
        rounded = Decimal(f"{Decimal(f'{estimate:.3g}'):f}")
        about = "a median of about" if recipe.settings.loss == "absolute" else "about"
        outcome = {"text": f"{recipe.target.label}: {about} {rounded:{',' if abs(rounded) >= 10_000 else ''}f}"}
        return {"extension": [{"url": ESTIMATE, "valueDecimal": rounded}], "outcome": outcome}
    prediction = {
        "outcome": {"text": f"Chance that “{recipe.target.label}” is {recipe.target.categories[1]}"},
        "probabilityDecimal": Decimal(f"{estimate:.3f}"),
    }
    if threshold is None:
        return prediction
    side = "At or above" if estimate >= threshold else "Below"
    return prediction | {"qualitativeRisk": {"text": f"{side} the model's threshold of {threshold:.1%}"}}
