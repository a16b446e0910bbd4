"""Codes that go by e-mail reach only the account's own address, work once, and tell nobody who has an account."""

from datetime import date

from django.test import Client

from ehr.oversight.erasure.requests import ask_erasure, erase
from policies import clock
from policies.accounts import contacts, recovery, second_factor
from policies.accounts.invitations import invite_patient
from policies.accounts.users import change_account, reset_password
from policies.actors import operator
from policies.models import Contact
from tests import ward
from tests.ehr.oversight.erasure.test_erasure import rows_that_mention
from tests.hospital import PASSWORD
from tests.post import code_in
from tests.wardkey.portal.signin.door import enrol, is_signed_in, last_event, sign_in

NEW = "another synthetic passphrase"


def ask(email="Ada@Example.org"):
    answer = Client().post("/password/forgotten/", {"email": email}, follow=True)
    return answer.status_code, answer.redirect_chain, [str(one) for one in answer.context["messages"]]


def reset(code):
    return "password is set" in Client().post("/password/reset/", {"code": code, "password": NEW, "again": NEW}).text


def test_a_reset_works_once_ends_the_sessions_and_is_logged_and_announced(ada, client, post_office):
    sign_in(client)
    ask()
    assert last_event() == ("ask-reset", "permit", ada.id)
    [letter] = post_office.collect()
    assert (letter["To"], rows_that_mention(code_in(letter).lower())) == ("ada@example.org", {})
    assert reset(code_in(letter))
    assert last_event() == ("change-password", "permit", ada.id)
    assert (reset(code_in(letter)), is_signed_in(client)) == (False, False)
    assert [one["Subject"] for one in post_office.collect()] == ["Your sign-in has changed"]
    sign_in(client, password=NEW)
    assert is_signed_in(client)


def test_a_reset_leaves_the_second_factor_in_force(ada, client, post_office):
    sign_in(client)
    enrol(client)
    ask()
    assert reset(code_in(post_office.collect()[-1]))
    assert sign_in(Client(), password=NEW)["Location"] == "/sign-in/code/"


def test_a_known_an_unknown_and_a_deactivated_address_get_one_answer_and_one_limit(ada, post_office):
    answers = [[ask(email) for _ in range(4)] for email in ("ada@example.org", "nobody@example.org")]
    assert answers[0] == answers[1]
    assert [status for status, *_ in answers[0]] == [200, 200, 200, 429]
    change_account(by=operator(), account=ada, active=False, email="gone@example.org")
    assert ask("gone@example.org") == answers[0][0]
    assert post_office.collect() == []


def test_a_code_runs_out(ada, post_office, monkeypatch):
    ask()
    [letter] = post_office.collect()
    later = clock.now() + recovery.MINUTES * 60_000
    monkeypatch.setattr(clock, "now", lambda: later)
    assert not reset(code_in(letter))


def test_a_new_address_counts_only_once_its_code_is_entered(ada, client, post_office):
    sign_in(client)
    client.post("/security/address/", {"email": "new@example.org"})
    ask("new@example.org")
    [letter] = post_office.collect()
    assert (letter["Subject"], reset(code_in(letter))) == ("Confirm your e-mail address", False)
    client.post("/security/address/confirm/", {"code": code_in(letter)})
    ask("new@example.org")
    assert reset(code_in(*post_office.collect()))


def test_a_patient_is_invited_by_mail_and_erasure_takes_their_address_and_second_factor(db, client, post_office):
    chart = ward.admit()
    invited = invite_patient(
        by=ward.user("reception"), patient=chart.id, born=date(1967, 3, 14), email="oq@example.org"
    )
    typed = {"code": code_in(*post_office.collect()), "username": "oq", "password": PASSWORD, "again": PASSWORD}
    assert "does not go with the birth date" in client.post("/first-sign-in/", typed).text
    client.post("/first-sign-in/", typed | {"born": "14 March 1967"})
    sign_in(client, "oq")
    enrol(client)
    assert (contacts.address_of(invited.account.id), rows_that_mention("oq@example")) == ("oq@example.org", {})
    ask_erasure(by=operator(), patient=chart.id)
    erase(by=ward.user("privacy-officer"), patient=chart.id)
    assert (Contact.objects.count(), second_factor.enrolled([invited.account.id]), post_office.collect()) == (
        0,
        set(),
        [],
    )


def test_a_password_from_the_operator_ends_a_reset_code_that_was_sent_before(ada, post_office):
    ask()
    code = code_in(post_office.collect()[-1])
    reset_password(by=operator(), account=ada, password=PASSWORD)
    assert not reset(code)
