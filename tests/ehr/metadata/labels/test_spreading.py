"""Labels reach what would give a record away, and no further."""

from hypothesis import given, settings
from hypothesis import strategies as st

from ehr.metadata.labels import Marks, Node, spread

HIV = Marks(frozenset({"HIV"}))


def node(kind, marks=None, corrected=None, **cites):
    links = [(element, cited) for element, ids in cites.items() for cited in ids.split()]
    return Node(kind, marks or Marks(), links, corrected)


def labelled(**nodes):
    return {record for record, categories in spread(nodes).items() if "HIV" in categories}


def test_a_visit_held_for_the_reason_takes_what_was_done_and_billed():
    assert labelled(
        infection=node("Condition", HIV),
        visit=node("Encounter", reasonReference="infection"),
        ward_stay=node("Encounter", partOf="visit"),
        pulse=node("Observation", encounter="ward_stay"),
        claim=node("Claim", item="visit"),
        benefit=node("ExplanationOfBenefit", claim="claim"),
        provenance=node("Provenance", target="pulse sprain"),
        sprain=node("Condition"),
    ) == {"infection", "visit", "ward_stay", "pulse", "claim", "benefit", "provenance"}


def test_a_routine_visit_stays_visible_with_its_vitals():
    assert labelled(
        visit=node("Encounter", diagnosis="infection"),
        infection=node("Condition", HIV, encounter="visit"),
        pulse=node("Observation", encounter="visit"),
        prescription=node("MedicationRequest", encounter="visit", reasonReference="infection"),
        claim=node("Claim", item="visit", diagnosis="infection"),
    ) == {"infection", "prescription", "claim"}


def test_what_was_merely_found_at_a_sensitive_visit_hides_no_later_visit():
    assert labelled(
        visit=node("Encounter", HIV),
        hypertension=node("Condition", encounter="visit"),
        later=node("Encounter", reasonReference="hypertension"),
    ) == {"visit", "hypertension"}


def test_a_screening_labels_itself_alone():
    test = node("Observation", Marks(screens=frozenset({"HIV"})))
    assert labelled(test=test, report=node("DiagnosticReport", result="test")) == {"test"}


def test_a_panel_labels_its_results_unless_one_of_them_explains_it():
    report = node("DiagnosticReport", HIV, result="first second")
    assert labelled(report=report, first=node("Observation"), second=node("Observation")) == {
        "report",
        "first",
        "second",
    }
    assert labelled(report=report, first=node("Observation", HIV), second=node("Observation")) == {"report", "first"}


def test_a_correction_replaces_what_was_found_or_inherited_and_spreads():
    final = spread(
        {
            "visit": node("Encounter", HIV),
            "finding": node("Condition", Marks(screens=frozenset({"ETH"})), frozenset({"PSY"}), encounter="visit"),
            "plan": node("CarePlan", addresses="finding"),
            "mistake": node("Condition", HIV, frozenset()),
            "claim": node("Claim", diagnosis="mistake"),
        }
    )
    assert final == {"visit": {"HIV"}, "finding": {"PSY"}, "plan": {"PSY"}, "mistake": set(), "claim": set()}


def test_nothing_spreads_through_the_patient():
    assert labelled(patient=node("Patient", HIV), pulse=node("Observation", subject="patient")) == {"patient"}
    assert labelled(patient=node("Patient", extension="infection"), infection=node("Condition", HIV)) == {"infection"}


def test_a_long_cycle_ends():
    ring = {str(n): node("Observation", None if n else HIV, derivedFrom=f"{(n + 1) % 5000} gone") for n in range(5000)}
    assert labelled(**ring) == set(ring)


IDS = st.sampled_from("abcdef")
NODES = st.builds(
    Node,
    st.sampled_from(["Encounter", "Condition", "DiagnosticReport"]),
    st.sampled_from([Marks(), Marks(), HIV, Marks(frozenset({"PSY"}))]),
    st.lists(st.tuples(st.sampled_from(["encounter", "reasonReference", "diagnosis", "result"]), IDS), max_size=3),
    st.sampled_from([None, None, None, frozenset(), frozenset({"HIV"})]),
)


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(IDS, NODES), st.data())
def test_order_changes_nothing(chart, data):
    order = data.draw(st.permutations(list(chart)))
    assert spread({key: chart[key]._replace(cites=chart[key].cites[::-1]) for key in order}) == spread(chart)
