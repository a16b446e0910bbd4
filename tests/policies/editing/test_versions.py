"""Changing the policy, and seeing beforehand what the change would do."""

import json
from typing import get_args

import pytest
from msgspec.structs import replace

from ehr import gate
from policies.accounts.users import change_account
from policies.actors import operator
from policies.editing import versions, wording
from policies.editing.differences import differences
from policies.editing.preview import preview
from policies.engine import PolicyError, Role, Rule, default_policy, read_policy, terms
from policies.ledger import Refused
from policies.wards.relationships import relate
from tests import ward
from tests.ward import HIV, account_of, admit, condition, consent, note, seen, withdraw

pytestmark = pytest.mark.django_db

DEFAULT = default_policy()


def edited(role, **members):
    return replace(DEFAULT, roles=DEFAULT.roles | {role: replace(DEFAULT.roles[role], **members)})


def without_notes(role):
    return edited(role, rules=tuple(replace(one, kinds=one.kinds - {"note"}) for one in DEFAULT.roles[role].rules))


WIDER = edited("partner", sensitive="open")


@pytest.fixture
def officer():
    return ward.user("privacy-officer")


def effects(officer, policy):
    return {(one.role, one.effect, one.decisions) for one in preview(by=officer, policy=policy).shifts}


def test_a_narrower_policy_needs_one_officer_and_holds_on_the_next_read(officer):
    chart = admit(note("note"))
    nurse = ward.user("nurse", chart)
    assert seen(nurse, chart) == {"p", "note"}
    assert versions.publish(by=officer, policy=without_notes("nurse"), base=1) == 2
    assert seen(nurse, chart) == {"p"}


@pytest.mark.parametrize("second", [lambda: ward.user("privacy-officer"), operator])
def test_a_wider_policy_needs_someone_else(officer, second):
    code = versions.propose(by=officer, policy=WIDER, base=1)
    with pytest.raises(Refused, match="second approver"):
        versions.publish(by=officer, policy=WIDER, base=1)
    with pytest.raises(Refused, match="second approver"):
        versions.approve(by=officer, code=code)
    approver = second()
    assert versions.approve(by=approver, code=code) == 2
    newest = versions.history(by=officer)[0]
    assert (newest.by, newest.proposers) == (approver.id, [officer.id])
    assert [str(one) for one in newest.differences] == [
        "partner: Sees sensitive categories unless the patient objects."
    ]
    assert versions.current_policy(by=officer).pending == []


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda by: versions.propose(by=by, policy=edited("partner", above_consent=True), base=1),
        lambda by: versions.withdraw(by=by),
        lambda by: versions.publish(by=by, policy=without_notes("nurse"), base=1),
        lambda by: change_account(by=operator(), account=account_of(by), active=False),
    ],
    ids=["replaced", "withdrawn", "overtaken", "author gone"],
)
def test_only_the_proposal_that_was_read_is_approved(officer, meanwhile):
    code = versions.propose(by=officer, policy=WIDER, base=1)
    meanwhile(officer)
    with pytest.raises(PolicyError, match="no such proposal"):
        versions.approve(by=operator(), code=code)


@pytest.mark.parametrize("change", [{"active": False}, {"role": "doctor"}])
def test_a_proposal_whose_author_is_no_longer_an_officer_is_no_second_approval(officer, change):
    versions.propose(by=officer, policy=WIDER, base=1)
    change_account(by=operator(), account=account_of(officer), **change)
    with pytest.raises(Refused, match="second approver"):
        versions.publish(by=operator(), policy=WIDER, base=1)


@pytest.mark.parametrize("verb", [versions.propose, versions.publish])
def test_a_change_that_is_stale_empty_invalid_or_strands_accounts_stores_nothing(officer, verb):
    ward.user("nurse")
    no_nurses = replace(DEFAULT, roles={name: role for name, role in DEFAULT.roles.items() if name != "nurse"})
    for policy, base, cause in [
        (WIDER, 7, "made to version 7"),
        (DEFAULT, 1, "nothing has changed"),
        (edited("patient", rules=()), 1, "a patient must be able"),
        (no_nurses, 1, "nurse can't be removed while 1 active account"),
        (edited("nurse", organisation="insurer"), 1, "can't move"),
    ]:
        with pytest.raises(PolicyError, match=cause):
            verb(by=officer, policy=policy, base=base)
    assert versions.current_policy(by=officer)[::2] == (1, [])


def test_only_the_power_policy_reads_or_changes_it():
    doctor = ward.user("doctor")
    for verb, arguments in [
        (versions.current_policy, {}),
        (versions.history, {}),
        (versions.withdraw, {}),
        (versions.approve, {"code": "x"}),
        (versions.propose, {"policy": WIDER, "base": 1}),
        (versions.publish, {"policy": DEFAULT, "base": 1}),
        (preview, {"policy": WIDER}),
    ]:
        with pytest.raises(Refused):
            verb(by=doctor, **arguments)


def test_a_change_to_any_member_is_put_into_words():
    """Fails when the document gains a member, since an approver would not be shown a change to it."""
    old = DEFAULT.roles["partner"]
    of_a_rule = {
        "name": "x",
        "actions": frozenset({"write"}),
        "kinds": frozenset(),
        "ties": frozenset(),
        "addressed": True,
    }
    of_a_role = {
        "purposes": ("X",), "organisation": None, "rules": (), "fields": frozenset(), "powers": frozenset({"keys"}),
        "sensitive": "open", "clinical": False, "above_consent": True,
    }  # fmt: skip
    of_a_policy = {"roles": {}, "research": "opt-out", "emergency_minutes": 5, "handover_minutes": 0}
    of_a_policy |= {"notes": "scanned", "trusted_sources": frozenset({"epic"})}
    changed = [
        *(edited("partner", rules=(replace(old.rules[0], **{one: of_a_rule[one]}),)) for one in Rule.__struct_fields__),
        *(edited("partner", **{one: of_a_role[one]}) for one in Role.__struct_fields__),
        *(replace(DEFAULT, **{one: of_a_policy[one]}) for one in DEFAULT.__struct_fields__),
    ]
    assert all(differences(DEFAULT, policy) for policy in changed)
    assert differences(DEFAULT, read_policy(json.dumps(json.loads(DEFAULT.text()), indent=1))) == []


def test_the_words_cover_every_term_of_the_engine():
    assert wording.POWERS.terms == get_args(terms.Power)
    assert wording.POWERS.of("a-later-power") == "a later power"


def test_the_preview_names_what_would_be_lost_and_leaves_the_rest_out(officer):
    chart = admit(note("note"), condition("asthma"))
    nurse, doctor = ward.user("nurse", chart), ward.user("doctor", chart)
    for types in (None, None, ["DocumentReference"], ["Condition"]):
        seen(nurse, chart, types)
        seen(doctor, chart, types)
    assert effects(officer, without_notes("nurse")) == {
        ("nurse", "Would no longer get notes.", 2),
        ("nurse", "Would be refused.", 1),
    }
    assert preview(by=officer, policy=without_notes("nurse")).examined == 4


def test_the_preview_uses_the_consents_of_each_decisions_own_time(officer):
    chart = admit(condition("hiv", HIV))
    partner = ward.user("partner", chart)
    seen(partner, chart)
    barred = consent(chart, "deny", partner)
    seen(partner, chart), seen(partner, chart)
    withdraw(barred)
    assert effects(officer, WIDER) == {("partner", "Would also get sensitive records.", 1)}
    assert ("partner", "Would be allowed.", 2) in effects(officer, edited("partner", above_consent=True))


def test_the_preview_covers_powers_fields_and_requests_for_nobody(officer):
    chart, desk = admit(), ward.user("reception")
    relate(by=desk, account=account_of(ward.user("doctor")), patients=[chart.id])
    seen(desk, chart)
    with pytest.raises(Refused):
        gate.read(desk, gate.Search("0" * 16))
    policy = edited("reception", powers=frozenset(), fields=DEFAULT.roles["reception"].fields | {"ssn"})
    assert effects(officer, policy) == {
        ("reception", "Would be refused.", 1),
        ("reception", "Would also get Social Security number.", 1),
    }
