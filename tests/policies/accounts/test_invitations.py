"""Reception can open a patient's own account, and can do nothing else with that power."""

from datetime import date

import pytest

from policies import ledger
from policies.accounts import contacts, invitations
from policies.accounts.invitations import InvitationError, invite_patient, redeem
from policies.accounts.users import AccountError, add_account
from policies.actors import Actor
from policies.engine.events import AccountSet, RelationshipSet
from policies.models import Contact, Letter

BORN = date(1967, 3, 14)


@pytest.fixture
def clerk(user):
    return Actor(user("reception").id, "test")


@pytest.fixture
def patient(new_patient):
    return new_patient()


def take_up(code, born=BORN):
    return redeem(code=code, born=born, username="elena", password="a long synthetic passphrase")


def test_a_printed_code_opens_the_chart_once(clerk, patient, ties):
    invited = invite_patient(by=clerk, patient=patient, born=BORN, name="Elena Márquez")
    account = take_up(invited.code)
    assert (account.role, account.display_name, ties(account, patient)) == ("patient", "Elena Márquez", {"self"})
    with pytest.raises(InvitationError):
        take_up(invited.code)


def test_a_code_is_no_use_without_the_birth_date_and_guessing_ends_it(clerk, patient):
    code = invite_patient(by=clerk, patient=patient, born=BORN).code
    for born in (None, *(date(1967, 3, 1 + day) for day in range(invitations.MOST_TRIES)), BORN):
        with pytest.raises(InvitationError):
            take_up(code, born)


def test_inviting_again_replaces_the_code_until_the_account_is_in_use(clerk, patient):
    first, second = (invite_patient(by=clerk, patient=patient, born=BORN) for _ in range(2))
    with pytest.raises(InvitationError):
        take_up(first.code)
    assert take_up(second.code) == first.account
    with pytest.raises(AccountError, match="has an account already"):
        invite_patient(by=clerk, patient=patient, born=BORN)


def test_the_inviter_sees_no_code_that_goes_by_mail_and_cannot_name_their_own_address(clerk, patient, settings):
    with pytest.raises(AccountError, match="sends no e-mail"):
        invite_patient(by=clerk, patient=patient, born=BORN, email="elena@example.org")
    settings.WARDKEY_MAIL = True
    contacts.set_address(clerk.id, "clerk@example.org", confirmed=True)
    with pytest.raises(AccountError, match="your own address"):
        invite_patient(by=clerk, patient=patient, born=BORN, email="Clerk@example.org")
    account, code = invite_patient(by=clerk, patient=patient, born=BORN, email="elena@example.org")
    assert (code, Letter.objects.get().account) == (None, account)
    assert (contacts.address_of(account.id), Contact.objects.get(account=account).owner) == (
        "elena@example.org",
        patient,
    )


def test_one_person_invites_only_so_many_in_a_day(clerk, new_patient, monkeypatch):
    monkeypatch.setattr(invitations, "MOST_PATIENTS_A_DAY", 1)
    invite_patient(by=clerk, patient=new_patient(), born=BORN)
    with pytest.raises(AccountError, match="in a day"):
        invite_patient(by=clerk, patient=new_patient(), born=BORN)


@pytest.mark.parametrize("role", ["doctor", "admin", "billing"])
def test_no_other_role_invites(user, patient, role, last_event):
    by = Actor(user(role).id, "test")
    with pytest.raises(ledger.Refused):
        invite_patient(by=by, patient=patient, born=BORN)
    assert last_event() == ("invite-patient", "deny", by.id)


def test_the_power_opens_no_other_kind_of_account_and_touches_none_that_exists(clerk, patient, user):
    for id_, role in [(f"{patient}-{{}}", "doctor"), (user("proxy").id, "patient")]:
        with pytest.raises(ledger.Refused, match="nothing else"), ledger.organisation(clerk, change=True) as home:
            home.record("open-patient-account", changes=[AccountSet(id_.format(home.head.seq), role, None)])


def test_the_power_ties_no_account_to_a_second_chart_and_no_second_account_to_a_chart(clerk, patient, new_patient):
    account = invite_patient(by=clerk, patient=patient, born=BORN).account
    for chart, holder, why in [(new_patient(), account.id, "nothing else"), (patient, f"{patient}-9", "one account")]:
        with pytest.raises(ledger.Refused, match=why), ledger.transaction(clerk, chart) as chains:
            chains[chart].record("invite-patient", changes=[RelationshipSet("self", f"user:{holder}")])


def test_an_administrator_cannot_make_a_patients_account(user, patient):
    admin = Actor(user("admin").id, "test")
    with pytest.raises(ledger.Refused):
        add_account(by=admin, username="mine", role="patient", patient=patient)
    with pytest.raises(ledger.Refused, match="only the operator"), ledger.transaction(admin, patient) as chains:
        chains[patient].record("enrol", changes=[RelationshipSet("self", "user:mine")])
