"""Opening and changing accounts."""

import pytest

from policies import ledger
from policies.accounts.users import (
    AccountError,
    add_account,
    add_proxy_account,
    change_account,
    find_account,
    reset_password,
)
from policies.actors import Actor, operator
from policies.ledger import Refused
from policies.models import Account


def acting(account):
    return Actor(account.id, "test")


def test_a_new_account_is_logged_and_keeps_neither_name_nor_password_in_clear(user, last_event):
    user("doctor", "Ann.Lee", name="Ann Synthetic", password="a long password", groups=["ward-3", "icu", "icu"])
    ann = find_account("ANN.LEE")
    assert (ann.display_name, ann.organisation_id, ann.groups) == ("Ann Synthetic", "home", "icu ward-3")
    assert ann.check_password("a long password")
    assert b"Synthetic" not in bytes(ann.sealed_name) and "long" not in ann.password
    assert last_event() == ("administer", "permit", "operator")


def test_an_account_without_a_password_cannot_sign_in(user):
    assert not user("doctor").has_usable_password()


def test_spellings_of_one_organisation_meet_and_kinds_of_organisation_do_not(user):
    first, second = user("insurer", organisation="Acme Health"), user("insurer", organisation=" ACME  health")
    assert (
        first.organisation_id == second.organisation_id != user("partner", organisation="Acme Health").organisation_id
    )
    assert second.organisation.name == "Acme Health"


def test_a_patients_account_is_tied_to_their_own_chart_alone(user, new_patient, ties):
    own, other = new_patient(), new_patient()
    account = user("patient", patient=own)
    assert (ties(account, own), ties(account, other)) == ({"self"}, set())


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"role": "wizard"}, "there is no role 'wizard'; the policy has admin, billing"),
        ({"role": "insurer"}, "needs the name of their organisation"),
        ({"role": "doctor", "organisation": "Elsewhere"}, "belongs to this hospital"),
        ({"role": "proxy", "organisation": "Acme"}, "belongs to no organisation"),
        ({"role": "patient"}, "needs the id of their chart"),
        ({"role": "doctor", "patient": "abc"}, "needs the id of their chart"),
        ({"role": "doctor", "groups": ["two words"]}, "a group's name"),
        ({"role": "doctor", "username": "two words"}, "a user name"),
        ({"role": "doctor", "username": "OPERATOR"}, "is taken"),
    ],
)
def test_a_senseless_request_names_its_cause_and_stores_nothing(user, last_event, asked, cause):
    before = Account.objects.count(), last_event()
    with pytest.raises(AccountError, match=cause):
        user(**asked)
    assert (Account.objects.count(), last_event()) == before


@pytest.mark.parametrize("asked", [{"role": "patient", "patient": "unknown"}, {"role": "operator"}])
def test_a_refused_account_is_not_half_made(user, last_event, asked):
    before = Account.objects.count()
    with pytest.raises(Refused):
        user(**asked)
    assert (Account.objects.count(), last_event()[1]) == (before, "deny")


def test_only_the_operator_opens_a_clinicians_account_alone_and_a_refusal_is_logged(user, last_event):
    with pytest.raises(Refused, match="an officer's approval"):
        add_account(by=acting(user("admin")), username="bob", role="nurse")
    doctor = user("doctor")
    with pytest.raises(Refused, match="lacks the power 'administer'"):
        add_account(by=acting(doctor), username="eve", role="admin")
    assert last_event() == ("administer", "deny", doctor.id)


def test_nobody_changes_their_own_role(user):
    admin = user("admin")
    with pytest.raises(Refused, match="own role"):
        change_account(by=acting(admin), account=admin, role="doctor")
    assert find_account(admin.username).role == "admin"


def test_a_change_keeps_what_it_does_not_name(user):
    account = user("doctor", groups=["icu"], practitioner="p1")
    change_account(by=operator(), account=account, role="nurse")
    assert (account.role, account.organisation_id, account.groups, account.practitioner) == (
        "nurse",
        "home",
        "icu p1",
        "p1",
    )


def test_a_move_out_of_the_hospital_needs_an_organisation_and_ends_the_staff_tie(user, new_patient, ties):
    account, patient = user("doctor"), new_patient()
    with pytest.raises(AccountError, match="name of their organisation"):
        change_account(by=operator(), account=account, role="partner")
    assert ties(account, patient) == {"staff"}
    change_account(by=operator(), account=account, role="partner", organisation="St Elsewhere")
    assert ties(account, patient) == set()


def test_a_patient_is_never_turned_into_staff(user, new_patient):
    with pytest.raises(AccountError, match="keeps its role"):
        change_account(by=operator(), account=user("patient", patient=new_patient()), role="doctor")


def test_deactivation_holds_from_the_next_act(user):
    admin = user("admin")
    change_account(by=operator(), account=admin, active=False)
    with pytest.raises(Refused, match="inactive"):
        add_account(by=acting(admin), username="bob", role="nurse")


def test_only_an_administrator_resets_a_password_and_never_the_operators(user):
    account = user("doctor", password="first")
    with pytest.raises(Refused):
        reset_password(by=acting(user("nurse")), account=account, password="second")
    assert find_account(account.username).check_password("first")
    reset_password(by=operator(), account=account, password="third")
    assert find_account(account.username).check_password("third")
    with pytest.raises(AccountError, match="can't sign in"):
        reset_password(by=operator(), account=find_account("operator"), password="any")


def test_a_patient_opens_a_proxys_account_that_reaches_nobody_yet(user, new_patient, ties):
    patient = new_patient()
    with ledger.organisation(acting(user("patient", patient=patient)), change=True) as home:
        proxy = add_proxy_account(home, username="mum", name="", hashed_password="!")
    assert (proxy.role, proxy.is_active, ties(proxy, patient)) == ("proxy", True, set())


@pytest.mark.parametrize("username", ["nobody", "", "nul\0"])
def test_an_unknown_user_is_an_error(db, username):
    with pytest.raises(AccountError, match="there is no user"):
        find_account(username)
