"""A partner's program: a key pair, a registered client, and assertions signed by another library than the server's."""

import secrets
import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

TOKEN_URL = "https://testserver/oauth/token"


def new_key():
    return ec.generate_private_key(ec.SECP384R1())


def pem(key):
    return key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def register(public, organisation, role="partner", scopes="system/*.rs", per_minute=600, url=""):
    """Returns the client's id."""
    from ehr.administration import partners
    from policies.actors import operator
    from policies.oauth.client_keys import read_keys
    from policies.oauth.clients import Terms

    terms = Terms(["HPAYMT" if role == "insurer" else "TREAT"], scopes.split(), per_minute)
    keys = [] if url else read_keys(public)
    return partners.register(
        by=operator(), name="Records link", role=role, organisation=organisation, terms=terms, keys=keys, url=url
    ).pk


def assertion(client, key, audience=TOKEN_URL, algorithm="ES384", headers=None, **claims):
    """A claim that is None is left out."""
    usual = {"iss": client, "sub": client, "aud": audience, "exp": int(time.time()) + 300, "jti": secrets.token_hex()}
    return jwt.encode({k: v for k, v in (usual | claims).items() if v is not None}, key, algorithm, headers)


def token_request(signed, **more):
    kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
    return {"grant_type": "client_credentials", "client_assertion_type": kind, "client_assertion": signed, **more}


class Partner:
    """In this process. Needs the `db` fixture."""

    def __init__(self, organisation="Riverside Clinic", key=None, **terms):
        self.key = key or new_key()
        self.id = register(pem(self.key), organisation, **terms)

    def sign(self, **changes):
        return assertion(self.id, changes.pop("key", self.key), **changes)

    def ask(self, signed=None, **more):
        from django.test import Client

        return Client(enforce_csrf_checks=True).post(
            TOKEN_URL, token_request(signed or self.sign(), **more), secure=True
        )

    def api(self, **more):
        from policies.actors import Actor
        from tests.wardkey.api.calling import Api

        return Api(Actor(self.id, "test"), self.ask(**more).json()["access_token"])
