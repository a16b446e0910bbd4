"""A job that only some charts could fail would answer, exactly and for nothing, whether such a chart is there."""

import json
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from ehr.gate.cohorts import reading
from mlops.datasets import catalogue
from mlops.datasets.definitions import read_definition
from mlops.datasets.derivation import Deriver
from mlops.datasets.schema import DatasetError
from mlops.datasets.table import MISSING, Table
from mlops.releases import requesting
from mlops.releases.queries import Question, plan
from mlops.releases.statistics import answer
from tests import ward
from tests.mlops.research import agree, ask, exact, set_budget, swab

CODES = ["94500-6", "E11.9", "x"]
UNITS = {"mg/L": 1, "g/L": 1e12, "": 1e-12}
BOTH = {"of": "result", "codes": ["29463-7"], "units": {"kg": 1}, "answers": {"a": ["heavy"], "b": ["light"]}}
MIXED = json.dumps({"fields": [{"name": "x", "constraints": {"enum": ["a", "b"]}, "source": BOTH}]}).encode()


def one_of(*options):
    return st.sampled_from(options)


def shaped(required, **optional):
    def strategies(members):
        return {name: one if isinstance(one, st.SearchStrategy) else st.just(one) for name, one in members.items()}

    return st.fixed_dictionaries(strategies(required), optional=strategies(optional))


# Any source goes with any column and any of its own keys. Only `read_definition` decides what is accepted.
codes = one_of(["94500-6"], ["E11*", "x"], CODES)
types = one_of("Condition", "Encounter", "Immunization", "MedicationRequest")
results = shaped(
    {"of": "result", "codes": codes},
    pick=one_of("latest", "first", "nearest"),
    days=one_of(0, 3660),
    units=UNITS,
    answers={"no": ["x", ""], "yes": ["Detected"]},
)
sources = st.one_of(
    results,
    shaped({"of": "patient", "trait": one_of("age", "sex", "race", "ethnicity", "city", "deceased")}),
    shaped({"of": "record", "codes": codes}, type=types),
    shaped({"of": "records", "codes": shaped({"no": codes, "yes": codes})}, type=types),
    shaped({"of": "date", "part": one_of("year", "month")}),
    shaped({"of": "claims"}, measure=one_of("total", "count"), days=one_of(1, 50_000), currency=one_of("", "EUR")),
)
COLUMNS = [
    {"type": "number", "constraints": {"minimum": -1e15, "maximum": 1e15}},
    {"type": "number", "constraints": {"minimum": 0, "maximum": 1e-9}},
    {"type": "integer", "constraints": {"minimum": -1, "maximum": 1}},
    {"type": "boolean"},
    {"constraints": {"enum": ["no", "yes"]}},
    {"constraints": {"enum": ["other", "unknown"]}},
    {"type": "list", "constraints": {"enum": ["no", "yes"]}},
]


def accepted(source, rows):
    """The definition of each column that this source is accepted for."""
    for column in COLUMNS:
        try:
            yield read_definition(json.dumps({"fields": [{"name": "x", "source": source} | column]} | rows).encode())
        except DatasetError:
            continue


NUMBERS = [0, -7, Decimal("1.5"), 10**400, -(10**400), Decimal("1e308"), Decimal("-1e999999"), Decimal("1e-999999")]
DATES = ["2021-03-04", "2021", "0001-01-01T00:00:00+14:00", "9999-12-31T23:59:60-14:00", "0001", "0000", "2021-02-30"]
junk = st.recursive(
    one_of(None, True, "", "²²²²", "\x00", "x" * 5000, *NUMBERS, *DATES),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(one_of("value", "code", "coding", "start"), inner),
    max_leaves=3,
)
dates = one_of(*DATES)
concepts = shaped({"coding": st.lists(shaped({"code": one_of(*CODES)}), min_size=1, max_size=2)}, text="Detected")
quantities = shaped({"value": one_of(*NUMBERS)}, code=one_of(*UNITS, "?"), comparator="<", currency=one_of("USD", ""))
findings = shaped({"code": concepts, "valueQuantity": quantities}, valueCodeableConcept=concepts, valueString="x")
sound_records = st.one_of(
    st.builds(
        dict.__or__,
        findings,
        shaped({"resourceType": "Observation", "effectiveDateTime": dates}, component=st.lists(findings, max_size=2)),
    ),
    shaped({"resourceType": "Claim", "created": dates, "total": quantities}, billablePeriod=shaped({"start": dates})),
    shaped({"resourceType": types, "code": concepts}),
)
ELEMENTS = """code status verificationStatus effectiveDateTime effectivePeriod valueQuantity valueCodeableConcept
    valueString component total billablePeriod use class intent doNotPerform modifierExtension""".split()  # noqa: SIM905
records = st.builds(dict.__or__, sound_records, st.dictionaries(one_of(*ELEMENTS), junk, max_size=1))
races = st.lists(shaped({"url": one_of("race", "ethnicity"), "extension": junk}), max_size=2)
people = shaped(
    {},
    gender=one_of("female") | junk,
    birthDate=dates | junk,
    deceasedBoolean=junk,
    deceasedDateTime=dates | junk,
    address=shaped({"city": junk}) | junk,
    extension=races | junk,
)
charts = st.lists(st.tuples(people, st.lists(records, max_size=4)), min_size=1, max_size=2)
anchors = shaped({}, rows=shaped({"codes": codes}, most=one_of(1, 32)))


def questions(column):
    asked = [{"statistic": "count", "by": ("x",)}, {"statistic": "extract", "size": 2}]
    if column.numeric:
        return asked + [{"statistic": name, "column": "x"} for name in ("sum", "mean", "median")]
    return [*asked, {"statistic": "top", "column": "x", "k": 1}]


@settings(max_examples=250)
@given(results | sources, anchors, charts, st.integers(0, 4))
def test_every_accepted_definition_makes_rows_within_its_schema_of_every_chart(source, rows, charts, choice):
    """It calls the derivation itself, since the gate would leave out a chart that it failed on."""
    assume(definitions := list(accepted(source, rows)))
    for definition in definitions:
        deriver, [column] = Deriver(definition, 2030), definition.schema.columns
        derived = [deriver.rows(*chart) for chart in charts]
        assert max(map(len, derived)) <= definition.most_rows
        cells = np.concatenate([*derived, *(deriver.row_at(*chart, 1_614_816_000_000)[0] for chart in charts)])["x"]
        if column.numeric:
            assert (np.isnan(cells) | ((column.minimum <= cells) & (cells <= column.maximum))).all()
        else:
            assert set(cells.ravel().tolist()) <= {MISSING, *range(len(column.categories))}
        owners = np.repeat(np.arange(len(derived)), list(map(len, derived)))
        options = questions(column)
        query = plan(Question(epsilon="1", **options[choice % len(options)]), definition.schema)
        assert answer(query, Table(definition.schema, np.concatenate(derived), owners)).csv()


@pytest.fixture
def researcher(db):
    set_budget()
    return ward.user("researcher")


def test_a_new_field_with_both_answers_and_units_is_refused(researcher):
    with pytest.raises(DatasetError, match="'x' has both `units` and `answers`"):
        catalogue.define(by=researcher, name="mixed", document=MIXED)


def test_a_stored_field_with_both_answers_and_units_is_read_as_its_column_needs(researcher):
    catalogue.store("ab" * 8, catalogue.StoredDefinition(format=1, name="mixed", definition=MIXED))
    agree(ward.admit(ward.observation("weight")))
    agree(ward.admit(ward.observation("weight", valueQuantity=None, valueCodeableConcept={"text": "Heavy"})))
    assert ask(researcher, "mixed", epsilon="0.000001").release.state == "released"
    assert exact(researcher, "mixed", by=("x",)) == {"a": 1}


def test_a_chart_that_meets_a_bug_is_left_out_and_is_tried_again_the_next_time(researcher, monkeypatch, caplog):
    unlucky = ward.admit(swab("t", day="2020-02-02"))
    for chart in (unlucky, ward.admit(swab("t"))):
        agree(chart)
    sound = Deriver.rows

    def buggy(self, person, records):
        return 1 / 0 if records[0]["effectiveDateTime"] == "2020-02-02" else sound(self, person, records)

    with monkeypatch.context() as patch:
        patch.setattr(Deriver, "rows", buggy)
        assert exact(researcher, "covid-surveillance") == {"": 1}
    [logged] = [one for one in caplog.records if one.name == "wardkey.research"]
    assert logged.exc_info[0] is ZeroDivisionError and unlucky.id not in logged.getMessage()
    assert exact(researcher, "covid-surveillance") == {"": 2}


def test_progress_is_the_same_whichever_charts_there_are(researcher, monkeypatch):
    monkeypatch.setattr(reading, "BATCH", 2)
    dataset, reports = catalogue.find(researcher, "medical-costs"), []
    for epsilon in "1234":
        query = plan(Question(statistic="count", epsilon=epsilon), dataset.schema)
        reports.append(steps := [])
        requesting.ask(by=researcher, dataset=dataset, query=query, here=lambda *step, steps=steps: steps.append(step))
        agree(ward.admit())
    assert reports == [[(done, 256) for done in range(1, 257)]] * 4
