"""What a directory can give and take, and what no administrator gains by it."""

import random

import pytest
from django.test import Client
from msgspec import structs

from ehr.administration import approvals, staffing
from ehr.administration.provisioning import access, mappings
from ehr.administration.provisioning.models import Person
from policies import ledger
from policies.accounts import contacts, invitations
from policies.accounts.users import AccountError, change_account
from policies.actors import operator
from policies.engine import Role
from policies.engine import events as e
from policies.models import Account, GroupMapping
from policies.oauth.tokens import bearer_of, issue_token
from tests import stays, ward
from tests.approving import approve_all
from tests.hospital import PASSWORD, signed_in
from tests.post import code_in
from tests.wardkey.backup.operating import wardkey
from tests.wardkey.portal.signin.door import is_signed_in
from tests.wardkey.scim.directory import Directory, actor, person, standing
from tests.wardkey.verifier.logs import check, events_of, exported, forged, messages

pytestmark = pytest.mark.django_db


def waiting(group):
    return GroupMapping.objects.get(group=group, approved=False).change


def test_one_approval_covers_everyone_who_is_in_the_group_or_joins_it():
    entra, chart, admin, officer = Directory(), ward.admit(), ward.user("admin"), ward.user("privacy-officer")
    ada, wards = entra.hire("ada"), stays.add("4W")
    stays.send(stays.feed(), chart, stays.stay("4W"))
    group = entra.group("4W nurses", ada)
    assert mappings.propose(by=admin, group=group, role="nurse", wards=wards)
    assert standing(ada) == ("unassigned", False, 0)
    with pytest.raises(ledger.Refused):
        mappings.approve(by=admin, read=waiting(group))
    mappings.approve(by=officer, read=waiting(group))
    entra.join(group, bo := entra.hire("bo"))
    assert stays.reaches(actor(ada), chart) and stays.reaches(actor(bo), chart) and not approvals.count_waiting()
    mappings.end(by=officer, group=group, approved=True)
    assert standing(ada) == standing(bo) == ("unassigned", False, 0)
    assert stays.replay_problems() == ""


def test_an_officer_approves_what_they_read_and_only_while_the_requester_is_an_administrator():
    group, admin, officer = Directory().group("Clerks"), ward.user("admin"), ward.user("privacy-officer")
    mappings.propose(by=admin, group=group, role="reception", wards=[])
    read = waiting(group)
    mappings.propose(by=admin, group=group, role="doctor", wards=[])
    with pytest.raises(AccountError, match="changed since"):
        mappings.approve(by=officer, read=read)
    with pytest.raises(ledger.Refused):
        mappings.propose(by=officer, group=group, role="doctor", wards=[])
    change_account(by=operator(), account=ward.account_of(admin), active=False)
    with pytest.raises(ledger.Refused, match="no longer an administrator"):
        mappings.approve(by=officer, read=waiting(group))


@pytest.mark.parametrize("how", ["inactive", "deleted", "out of the group", "group deleted"])
def test_a_leavers_sessions_and_tokens_end_with_the_request(how):
    entra = Directory()
    group = entra.group("Nurses", ada := entra.hire("ada"), role="nurse")
    session, token = signed_in("ada"), issue_token(by=operator(), account=Account.objects.get(id=ada))
    assert is_signed_in(session) and bearer_of(token)
    {
        "inactive": lambda: entra.set_active(ada, False),
        "deleted": lambda: entra.done("DELETE", f"Users/{ada}"),
        "out of the group": lambda: entra.leave(group, ada),
        "group deleted": lambda: entra.done("DELETE", f"Groups/{group}"),
    }[how]()
    assert not is_signed_in(session) and not bearer_of(token)


def test_staff_from_before_the_directory_are_found_by_name_can_leave_and_return_only_by_approval():
    entra, old = Directory(), stays.member("ICU", username="old", email="old@mail.example").id
    assert [one["emails"][0]["value"] for one in entra.find("Users", 'userName eq "OLD"')] == ["old@mail.example"]
    group = entra.group("4W", old, wards=["4W"])
    assert standing(old) == ("nurse", True, 2)
    entra.leave(group, old)
    assert standing(old) == ("nurse", True, 1)
    for active in (False, True, False, True):
        entra.set_active(old, active)
        assert standing(old) == ("nurse", False, 1)
    approve_all()
    assert standing(old) == ("nurse", True, 1)


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_reactivation_that_waits_is_dropped_when_the_person_leaves_again(by_hand):
    entra, old = Directory(), ward.user("nurse").id
    change_account(by=operator(), account=Account.objects.get(id=old), active=not by_hand)
    for active in (False, True, False):
        entra.set_active(old, active)
    assert approvals.count_waiting() == 0


def test_the_directory_does_not_undo_a_deactivation_by_someone_else():
    entra = Directory()
    entra.group("Nurses", ada := entra.hire("ada"), role="nurse")
    staffing.set_active(by=ward.user("admin"), account=Account.objects.get(id=ada), active=False)
    assert entra.done("GET", f"Users/{ada}")["active"] is False
    entra.group("Doctors", ada, role="doctor")
    entra.set_active(ada, True)
    assert (standing(ada), approvals.count_waiting()) == (("nurse", False, 0), 1)


def test_two_roles_give_no_new_one_and_are_shown(client_of):
    entra = Directory()
    nurses = entra.group("Nurses", ada := entra.hire("ada"), role="nurse")
    entra.group("Doctors", ada, role="doctor")
    ward.user("admin", username="alex")
    assert standing(ada)[0] == "nurse" and "more than one role" in signed_in("alex").get("/administration/groups/").text
    entra.leave(nurses, ada)
    assert (standing(ada), mappings.troubled()) == (("doctor", True, 0), [])


def test_a_reused_user_name_gets_a_new_account_without_the_old_ones_patients():
    entra, chart = Directory(), ward.admit()
    group = entra.group("Doctors", first := entra.hire("jsmith"), role="doctor")
    wardkey("relate", "jsmith", chart.id)
    entra.done("DELETE", f"Users/{first}")
    entra.join(group, second := entra.hire("jsmith"))
    assert standing(second) == ("doctor", True, 0) and not stays.reaches(actor("jsmith"), chart)
    assert Account.objects.get(id=first).display_name == "Ada Okafor"


def test_a_new_member_is_invited_by_mail_under_their_name_unless_they_sign_on(post_office, settings):
    entra = Directory()
    group = entra.group("Nurses", role="nurse")
    ada = entra.hire("ada")
    assert post_office.collect() == []
    entra.join(group, ada)
    [letter] = post_office.collect()
    with pytest.raises(AccountError, match="is ada"):
        invitations.redeem(code=code_in(letter), username="other", password=PASSWORD)
    assert invitations.redeem(code=code_in(letter), username="Ada", password=PASSWORD).id == ada
    settings.WARDKEY_SINGLE_SIGN_ON = True
    entra.join(group, bo := entra.hire("bo"))
    assert post_office.collect() == [] and not staffing.member(by=operator(), account=bo).lapsed


def test_an_administrators_own_token_gains_nothing(post_office):
    entra, admin = Directory(), ward.user("admin")
    doctors = entra.group("Doctors", ada := entra.hire("ada"), role="doctor")
    post_office.collect()
    own = Directory(issue_token(by=operator(), account=ward.account_of(admin)))
    puppet = own.hire("newcomer", emails=[{"value": "mine@mail.example"}], roles=[{"value": "doctor"}])
    assert own.call("GET", f"Groups/{doctors}").status_code == 404
    with pytest.raises(AccountError, match="person's token"):
        mappings.propose(by=admin, group=own.group("Doctors", puppet), role="doctor", wards=[])
    taking_over = {"userName": "mine", "displayName": "Other", "emails": [{"value": "mine@mail.example"}]}
    own.patch(f"Users/{ada}", {"op": "replace", "value": taking_over})
    account = Account.objects.get(id=ada)
    assert (account.username, account.display_name, contacts.address_of(ada)) == (
        "ada",
        "Ada Okafor",
        "ada@mail.example",
    )
    assert own.call("DELETE", f"Users/{admin.id}").status_code == 403
    assert standing(puppet) == ("unassigned", False, 0)

    # The real directory later finds that name, for a real newcomer. The administrator's address has no part in it.
    assert "emails" not in entra.find("Users", 'userName eq "newcomer"')[0]
    entra.join(doctors, puppet)
    assert (contacts.address_of(puppet), post_office.collect()) == ("", [])


def test_whoever_chose_a_colleagues_user_name_does_not_get_their_role():
    entra, invited = Directory(), staffing.invite(by=operator(), name="Eve", role="verifier", email="eve@mail.example")
    eve = invitations.redeem(code=invited.code, username="dr.new", password=PASSWORD).id
    entra.group("Doctors", eve, role="doctor")
    for address, role in (("dr.new@mail.example", "verifier"), ("EVE@mail.example", "doctor")):
        entra.patch(f"Users/{eve}", {"op": "replace", "path": 'emails[type eq "work"].value', "value": address})
        assert (standing(eve)[0], bool(mappings.troubled())) == (role, role == "verifier")


def with_a_harmless_role():
    policy = ledger.permissions(operator()).context.policy
    wider = structs.replace(policy, roles=policy.roles | {"porter": Role(("HOPERAT",), "hospital")})
    publish(wider)
    return policy


def publish(policy):
    with ledger.organisation(ward.user("privacy-officer"), change=True) as home:
        home.record("propose-policy", changes=[e.PolicyProposed(home.context.policy_version, policy.text())])
    with ledger.organisation(operator(), change=True) as home:
        home.record("publish-policy", changes=[e.PolicySet(home.context.policy_version + 1, policy.text())])


def test_an_account_that_an_administrator_took_up_alone_is_not_raised_by_a_group():
    with_a_harmless_role()
    entra, admin = Directory(), ward.user("admin")
    ada = entra.hire("ada")
    assert not staffing.set_role(by=admin, account=Account.objects.get(id=ada), role="porter", organisation=None)
    invitations.redeem(code=staffing.invite_again(by=admin, account=ada).code, username="ada", password=PASSWORD)
    entra.group("Doctors", ada, role="doctor")
    assert (standing(ada)[0], [one.trouble for one in mappings.troubled()]) == ("porter", [access.UNVETTED])


def test_a_member_whose_role_has_left_the_policy_holds_up_nobody():
    earlier, entra = with_a_harmless_role(), Directory()
    porter, nurse = ward.user("porter").id, ward.user("nurse").id
    publish(earlier)
    entra.group("4W", porter, nurse, wards=["4W"])
    assert (standing(porter), standing(nurse)) == (("porter", False, 1), ("nurse", True, 1))


def test_a_put_that_leaves_active_out_brings_no_leaver_back():
    entra = Directory()
    entra.group("Nurses", ada := entra.hire("ada"), role="nurse")
    entra.set_active(ada, False)
    assert entra.done("PUT", f"Users/{ada}", person("ada", active=None))["active"] is False
    assert standing(ada) == ("nurse", False, 0)


def test_the_scheduler_finishes_a_mapping_that_ended_after_its_directory_did(monkeypatch):
    entra = Directory()
    group = entra.group("Nurses", ada := entra.hire("ada"), role="nurse")
    wardkey("user", "set", entra.name, "--no-active")
    with monkeypatch.context() as killed:
        killed.setattr(access, "apply_due", lambda via: None)
        mappings.end(by=ward.user("admin"), group=group, approved=True)
    access.apply_due()
    assert (standing(ada), Person.objects.filter(due=True).count()) == (("unassigned", False, 0), 0)
    assert Client().get("/scim/v2/Users", headers={"Authorization": f"Bearer {entra.token}"}).status_code == 401


def test_after_any_run_of_requests_each_account_has_what_its_groups_map_to():
    entra, chance = Directory(), random.Random(4)
    gives = {entra.group("Nurses", role="nurse"): 0, entra.group("A", wards=["A"]): 1, entra.group("BC", wards="BC"): 2}
    nurses, users = next(iter(gives)), {entra.hire(name): [set(), True] for name in ("ada", "bo")}
    for _ in range(60):
        user, group = chance.choice(list(users)), chance.choice([*gives, None])
        groups, active = users[user]
        if group is None:
            users[user][1] = active = not active
            entra.set_active(user, active)
        else:
            (entra.leave if group in groups else entra.join)(group, user)
            groups ^= {group}
        role = "nurse" if nurses in groups else "unassigned"
        assert standing(user) == (role, active and nurses in groups, sum(map(gives.get, groups)))
    assert (approvals.count_waiting(), stays.replay_problems()) == (0, "")


def test_the_rules_refuse_what_no_approved_group_of_that_directory_covers():
    entra, other, nurse = Directory(), Directory(), ward.user("nurse")
    entra.group("Nurses", role="nurse", wards=["4W"])
    doctor, (west, icu) = ward.user("doctor"), stays.add("4W", "ICU")
    for by, change in [
        (other, e.AccountSet("new", "nurse", e.HOME)),
        (other, e.AccountSet(nurse.id, "nurse", e.HOME, wards=(west,))),
        (other, e.CredentialsSet(nurse.id, "address")),
        (entra, e.AccountSet("new", "doctor", e.HOME)),
        (entra, e.AccountSet(nurse.id, "nurse", e.HOME, wards=(icu,))),
        (entra, e.AccountSet(nurse.id, "nurse", e.HOME, staff_number="7")),
        (entra, e.AccountSet(ward.user("partner").id, "nurse", e.HOME)),
        (entra, e.CredentialsSet(doctor.id, "address")),
        (entra, e.CredentialsSet(nurse.id, "second-factor")),
    ]:
        with pytest.raises(ledger.Refused, match="directory"), ledger.organisation(actor(by.name), change=True) as home:
            home.record("provision", changes=[change])
    with pytest.raises(ledger.Refused, match="approval"), ledger.organisation(admin := ward.user("admin")) as home:
        home.record("map-group", changes=[e.MappingSet("g", True, admin.id, "doctor")])


def test_the_verifier_finds_a_mapping_that_was_slipped_into_its_table():
    entra = Directory()
    group = entra.group("Friends")
    GroupMapping.objects.create(group=group, approved=True, provisioner=actor(entra.name).id, role="doctor", by="x")
    entra.join(group, entra.hire("ada"))
    assert "no approved group of this directory maps to that role" in stays.replay_problems()
    assert "mapping of a group" in wardkey("audit", "compare")


def test_the_verifier_finds_a_mapping_that_its_requester_approved():
    group, admin, officer = Directory().group("Nurses"), ward.user("admin"), ward.user("privacy-officer")
    mappings.propose(by=admin, group=group, role="nurse", wards=[])
    mappings.approve(by=officer, read=waiting(group))
    events = events_of(exported())
    next(one for one in events if one["act"] == "map-group").update(actor=officer.id)
    assert "nobody approves their own request" in messages(check(forged(events)))


def test_a_list_of_staff_leaves_the_wards_that_the_directory_gives(tmp_path):
    entra = Directory()
    group = entra.group("4W nurses", ada := entra.hire("ada"), role="nurse", wards=["4W"])
    (path := tmp_path / "staff.csv").write_text("user,role,wards,practitioner\nada,nurse,ICU,77\n")
    wardkey("user", "import", path)
    assert standing(ada) == ("nurse", True, 2)
    entra.leave(group, ada)
    assert Account.objects.get(id=ada).wards == stays.add("ICU")[0]
