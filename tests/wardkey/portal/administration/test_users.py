"""Administrators run staff accounts, and reach no patient by it."""

import pytest
from django.test import Client

from policies import clock
from policies.accounts import second_factor
from policies.accounts.organisations import organisation_id
from policies.accounts.users import add_account
from policies.actors import operator
from policies.models import Account, Invitation, Organisation
from policies.oauth.tokens import issue_token
from tests import ward
from tests.approving import approve_all
from tests.hospital import PASSWORD
from tests.post import code_in
from tests.wardkey.portal.signin.door import enrol, is_signed_in, sign_in

USERS, ORGANISATIONS = "/administration/users/", "/administration/organisations/"


@pytest.fixture
def admin(client_of):
    add_account(by=operator(), username="alex", name="Alex Brandt", role="admin", email="alex@example.org")
    return client_of("alex")


@pytest.fixture
def ada(db):
    return add_account(by=operator(), username="ada", name="Ada Núñez", role="doctor", password=PASSWORD)


def invite(admin, **more):
    return admin.post(f"{USERS}invite/", {"name": "Noor Haddad", "role": "nurse"} | more)


def take_up(code, username="noor"):
    answers = {"code": code, "username": username, "password": PASSWORD, "again": PASSWORD}
    return Client().post("/first-sign-in/", answers).status_code == 302


def test_an_invited_user_chooses_their_own_sign_in(admin):
    code = invite(admin).context["code"]
    approve_all()
    assert "Noor Haddad" in admin.get("/", follow=True).text
    assert take_up(code)
    assert Account.objects.get(username="noor").role == "nurse"
    assert "Noor Haddad" not in admin.get("/", follow=True).text


def test_a_code_that_goes_by_mail_is_never_shown_and_never_goes_to_the_inviter(admin, post_office):
    assert "your own address" in invite(admin, email="Alex@example.org").text
    page = admin.get(invite(admin, email="noor@example.org").url)
    approve_all()
    [letter] = [one for one in post_office.collect() if one["To"] != "alex@example.org"]
    assert letter["To"] == "noor@example.org"
    assert code_in(letter) not in page.text
    assert take_up(code_in(letter))


def test_a_lapsed_invitation_waits_on_the_home_page_and_a_new_code_ends_the_old(admin):
    old = invite(admin).context["code"]
    approve_all()
    again = f"{USERS}{Invitation.objects.get().account_id}/invitation/"
    Invitation.objects.update(expires=clock.now())
    assert "Needs a new invitation" in admin.get("/administration/").text
    new = admin.post(again, {"email": ""}).context["code"]
    approve_all()
    assert not take_up(old)
    assert take_up(new)


def test_an_account_in_use_gets_no_new_code_or_address(admin, ada):
    assert "nobody has taken up" in admin.post(f"{USERS}{ada.id}/invitation/", {"email": "other@example.org"}).text
    assert not Invitation.objects.exists()
    assert "other@example.org" not in admin.get(f"{USERS}{ada.id}/").text


def test_deactivation_ends_sessions_and_tokens_at_once_and_for_good(admin, ada, client):
    bearer = {"Authorization": f"Bearer {issue_token(by=operator(), account=ada)}"}

    def reach():
        return is_signed_in(client), Client().get("/fhir/Patient", headers=bearer).status_code

    sign_in(client)
    admin.get(f"{USERS}{ada.id}/deactivate/")
    assert reach() == (True, 200)
    cookie = client.cookies["sessionid"].value
    admin.post(f"{USERS}{ada.id}/deactivate/")
    assert Client().get("/fhir/Patient", headers=bearer).status_code == 401
    admin.post(f"{USERS}{ada.id}/reactivate/")
    approve_all()
    assert client.cookies["sessionid"].value == cookie
    assert reach() == (False, 401)
    sign_in(client)
    assert is_signed_in(client)
    admin.post(f"{USERS}{ada.id}/deactivate/")
    assert not is_signed_in(client)


def test_a_new_role_holds_from_the_next_request_and_needs_its_kind_of_organisation(admin, ada, client_of):
    admin.post(ORGANISATIONS, {"name": "Corner Pharmacy", "kind": "pharmacy"})
    pharmacy, url, session = organisation_id("pharmacy", "Corner Pharmacy"), f"{USERS}{ada.id}/role/", client_of("ada")
    assert session.get("/emergency/").status_code == 200
    for wrong in ({"role": "pharmacist"}, {"role": "insurer", "organisation": pharmacy}):
        assert "belongs to an organisation" in admin.post(url, wrong).text
    admin.post(url, {"role": "pharmacist", "organisation": pharmacy})
    approve_all()
    assert session.get("/emergency/").status_code == 404
    admin.post(url, {"role": "nurse"})
    approve_all()
    assert Account.objects.get(id=ada.id).organisation.kind == "hospital"


@pytest.mark.parametrize("step", ["role", "deactivate", "second-factor"])
def test_nobody_changes_their_own_account(admin, step):
    before = Account.objects.get(username="alex")
    assert admin.post(f"{USERS}{before.id}/{step}/", {"role": "doctor"}).status_code == 404
    assert Account.objects.get(id=before.id).as_logged == before.as_logged
    assert is_signed_in(admin)


def test_a_reset_of_the_second_factor_ends_the_sessions(admin, ada, client):
    sign_in(client)
    enrol(client)
    assert second_factor.enrolled([ada.id])
    admin.post(f"{USERS}{ada.id}/second-factor/")
    approve_all()
    assert not second_factor.enrolled([ada.id])
    assert not is_signed_in(client)


def test_patients_accounts_are_neither_listed_nor_reached_nor_made(admin):
    patient = ward.user("patient", ward.admit(), name="Odalys Quennell")
    assert not any("Quennell" in admin.get(url).text for url in ("/administration/", USERS))
    for step in ("", "role/", "deactivate/", "second-factor/", "invitation/"):
        assert admin.post(f"{USERS}{patient.id}/{step}", {"role": "nurse"}).status_code == 404
    for role in ("patient", "proxy", "operator"):
        assert "role" in invite(admin, role=role).context["form"].errors


def test_the_list_is_filtered_whatever_the_accents(admin, ada):
    assert [one.account for one, _ in admin.post(USERS, {"name": "NUNEZ doctor"}).context["page"]] == [ada]
    assert not admin.post(USERS, {"show": "inactive"}).context["page"]


def test_an_organisation_is_added_once_however_it_is_spelt_and_its_address_can_change(admin):
    admin.post(ORGANISATIONS, {"name": "Acme <Health>", "kind": "insurer", "address": "1 Mill Lane"})
    assert "has that name already" in admin.post(ORGANISATIONS, {"name": "ACME  <health>", "kind": "insurer"}).text
    admin.post(f"{ORGANISATIONS}{Organisation.objects.get(kind='insurer').id}/", {"address": "2 Dock Road"})
    page = admin.get(ORGANISATIONS).text
    assert "Acme &lt;Health&gt;" in page
    assert "2 Dock Road" in page
    assert "Mill Lane" not in page
