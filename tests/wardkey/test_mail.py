"""A notification's e-mail says only that there is one, and nothing about it reaches a log."""

import environ
import pytest

from ehr.notifications import notify
from policies import ledger
from policies.accounts.users import add_account
from policies.actors import operator
from policies.models import Letter
from wardkey import mail, signin_settings


@pytest.fixture
def tell(db):
    ada = add_account(by=operator(), username="okafor", name="Ada Okafor", role="doctor", email="ada@example.org")

    def news():
        with ledger.organisation(operator()) as home:
            notify(home, [ada.id], "A biopsy result has come.")

    return news


def minutes_later(monkeypatch, minutes):
    later = mail.now() + minutes * 60_000
    monkeypatch.setattr(mail, "now", lambda: later)


def test_it_holds_a_link_and_neither_the_news_nor_a_name(tell, post_office):
    tell()
    assert post_office.received == []  # the request itself sends nothing
    [letter] = post_office.collect()
    assert "https://portal.example/notifications/" in letter.get_content()
    assert [word for word in ("biopsy", "okafor", "general hospital") if word in letter.as_string().lower()] == []


def test_a_burst_makes_one_message_and_one_more_after_the_quiet_time(tell, post_office, monkeypatch):
    tell(), tell()
    assert len(post_office.collect()) == 1
    tell(), tell()
    assert post_office.collect() == []
    minutes_later(monkeypatch, mail.QUIET_MINUTES + 1)
    assert (len(post_office.collect()), Letter.objects.count()) == (1, 0)


def test_a_refused_message_is_sent_later_and_the_log_names_no_address(tell, post_office, monkeypatch, caplog):
    post_office.refusing = True
    tell()
    assert post_office.collect() == []
    [warning] = [record.getMessage() for record in caplog.records if record.name == "wardkey.mail"]
    assert warning == "an e-mail was not sent (SMTPDataError), and waits"
    post_office.refusing = False
    minutes_later(monkeypatch, 2)
    assert len(post_office.collect()) == 1


def test_one_that_is_always_refused_is_dropped(tell, post_office, monkeypatch):
    post_office.refusing = True
    tell()
    for _ in range(mail.MOST_ATTEMPTS):
        assert Letter.objects.exists()
        minutes_later(monkeypatch, 200)
        post_office.collect()
    assert not Letter.objects.exists()


def test_with_no_server_set_nothing_is_kept_sent_or_logged(tell, mailoutbox, caplog, client):
    tell()
    assert "sends no e-mail" in client.post("/password/forgotten/", {"email": "ada@example.org"}).text
    mail.send_due()
    assert (Letter.objects.count(), mailoutbox, caplog.text) == (0, [], "")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"EMAIL_URL": "consolemail://"}, "must start with smtp"),
        ({"EMAIL_URL": "smtp+tls://mail.example"}, "needs WARDKEY_URL"),
        ({"OIDC_ISSUER": "https://id.example"}, "needs OIDC_CLIENT_ID"),
        ({"OIDC_ISSUER": "http://id.example", "OIDC_CLIENT_ID": "a", "OIDC_CLIENT_SECRET": "b"}, "https://"),
    ],
)
def test_a_setting_that_would_expose_a_code_stops_the_program(variables, cause):
    env = environ.Env()
    env.ENVIRON = variables
    with pytest.raises(SystemExit, match=cause):
        signin_settings.mail(env), signin_settings.providers(env)
