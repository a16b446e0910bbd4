"""The endpoint of an asymmetric export, which gives the offer and takes the signed transcript."""

import msgspec
from django.http import HttpResponse
from rest_framework.request import Request

from ehr.disclosure import transfers
from ehr.disclosure.exports.orders import find_export
from policies.actors import Actor
from policies.oauth.clients import find_client
from privacy.watermarks.transcripts import Invalid, RecipientKey, recipient_keys
from wardkey.api.endpoint import Endpoint
from wardkey.api.outcomes import Issue, Problem
from wardkey.api.smart import jwks

JOSE = "application/jose"
_LONGEST_TRANSCRIPT = 2**15  # four times a real one

_REQUIRED = "Your organisation gets exports by oblivious transfer only. Fetch them with `wardkey partner pull`."


class Transfer(Endpoint):
    def get(self, request: Request, export: str) -> HttpResponse:
        offer = transfers.offer_for(find_export(self.caller.actor, export).id)
        return HttpResponse(msgspec.json.encode(offer), content_type="application/json")

    def post(self, request: Request, export: str) -> HttpResponse:
        actor = self.caller.actor
        found = find_export(actor, export)
        if self.content_type != JOSE or len(request.body) > _LONGEST_TRANSCRIPT:
            raise Problem(415, Issue("not-supported", f"Send the transcript as a compact JWS, of the type {JOSE}."))
        try:
            transfers.accept(actor, found.id, request.body.decode("latin-1").strip(), _keys_of(actor))
        except Invalid as error:
            raise Problem(400, Issue("invalid", f"Not accepted: {error}.")) from None
        except transfers.AlreadySigned:
            raise Problem(409, Issue("conflict", "This export has another transcript. Start a new export.")) from None
        return HttpResponse(status=204)


def require_transcript(actor: Actor, export: str) -> None:
    if transfers.awaits_transcript(actor, export):
        raise Problem(403, Issue("forbidden", _REQUIRED))


def _keys_of(actor: Actor) -> list[RecipientKey]:
    client = find_client(actor.id)
    try:
        keys = client and (jwks.keys_at(client.jwks_url) if client.jwks_url else client.keys)
    except jwks.Unavailable as error:
        raise Invalid(str(error)) from None
    if not keys:
        raise Invalid("only a SMART client has a key with which to sign a transcript")
    return recipient_keys(msgspec.json.encode({"keys": keys}))
