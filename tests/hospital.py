"""A small synthetic hospital with a user for each role, for tests that ask for pages.

A user's name is their role. The doctor, nurse, partner, insurer and pharmacist reach the showcase patient, whose own
account is `patient`. `proxy` acts for the teenager. `stranger` is a doctor who has nobody in their care.
"""

import base64
import time
from dataclasses import asdict, dataclass
from datetime import date

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP

from policies import clock

PASSWORD = "a long synthetic passphrase"
ROLES = (
    *("doctor", "nurse", "reception", "billing", "pharmacist", "insurer", "partner", "patient", "proxy"),
    *("privacy-officer", "verifier", "researcher", "admin"),
)
USERS = (*ROLES, "stranger")


@dataclass(frozen=True)
class Hospital:
    accounts: dict[str, str]  # ids, by user name
    patients: dict[str, str]  # ids, by story: showcase (Elena Márquez), teenager (Zoë Hartley), hiv (Colin Mercer)

    def actor(self, username):
        from policies.actors import Actor

        return Actor(self.accounts[username], "test")


def signed_in(username):
    from django.test import Client

    from policies.models import Account

    client = Client()
    client.force_login(Account.objects.get(username=username))
    return client


def sign_in_fully(client, account):
    """`force_login`, as if with a second factor too, which an installation asks of staff."""
    from wardkey.portal.signin.guard import SECOND_FACTOR

    client.force_login(account)
    session = client.session
    session[SECOND_FACTOR] = account.id
    session.save()


def app_code(key, ahead=0):
    """What an authenticator app shows, by another implementation than the server's. A code works once."""
    secret = base64.b32decode(key.replace(" ", ""))
    return TOTP(secret, 6, SHA1(), 30).generate(int(time.time()) + 30 * ahead).decode()


def seed():
    """Fills the database in use, and returns the fields of a `Hospital`."""
    from django.contrib.auth.hashers import make_password

    from ehr.importers.importer import import_records
    from policies import ledger
    from policies.accounts.users import add_account
    from policies.actors import operator
    from policies.engine.events import RelationshipSet
    from policies.models import Account
    from policies.wards.relationships import relate
    from wardkey.demo import synthetic

    by, patients = operator(), {}
    import_records(by, [synthetic.directory()])
    for chart in synthetic.charts(3, today=date.today()):  # noqa: DTZ011
        [patients[chart.story]] = import_records(by, [chart.bundle]).patients
    more = {
        "doctor": {"name": "Amara Osei"},
        "pharmacist": {"organisation": synthetic.PHARMACIES[0]},
        "insurer": {"organisation": synthetic.INSURERS[0]},
        "partner": {"organisation": synthetic.PARTNER},
        "patient": {"patient": patients["showcase"]},
    }
    users = {role: add_account(by=by, username=role, role=role, **more.get(role, {})) for role in ROLES}
    users["stranger"] = add_account(by=by, username="stranger", role="doctor")
    Account.objects.filter(username__in=users).update(password=make_password(PASSWORD))  # hashed once, for speed
    for name in ("doctor", "nurse"):
        relate(by=by, account=users[name], patients=list(patients.values()))
    relate(by=by, account=users["partner"], patients=[patients["showcase"]])
    with ledger.transaction(by, patients["teenager"]) as chains:
        tie = RelationshipSet("proxy", f"user:{users['proxy'].id}", end=clock.now() + 365 * 86_400_000)
        chains[patients["teenager"]].record("name-proxy", changes=[tie], kinds=["consent"])
    return asdict(Hospital({name: user.id for name, user in users.items()}, patients))
