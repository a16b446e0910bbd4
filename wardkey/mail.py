"""Sends queued e-mail. Each message has fixed text, so none can carry a name or anything from a chart."""

import logging
from email.utils import make_msgid
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail import EmailMessage
from django.template.loader import render_to_string

from policies.accounts import contacts, invitations, recovery
from policies.clock import now
from policies.models import Contact, Letter

MOST_ATTEMPTS = 8  # over about two hours
QUIET_MINUTES = 15
_MINUTE = 60_000

_log = logging.getLogger("wardkey.mail")


def send_due() -> None:
    """Any number of workers may call it. A letter whose worker dies while sending may arrive twice."""
    while contacts.can_mail() and (letter := Letter.objects.filter(due__lte=now()).order_by("due", "id").first()):
        _take(letter)


def _take(letter: Letter) -> None:
    alike = Letter.objects.filter(account=letter.account_id, purpose=letter.purpose)
    contact = Contact.objects.filter(account=letter.account_id, account__is_active=True).first()
    if contact and letter.purpose == "news" and contact.quiet_until > now():
        alike.update(due=contact.quiet_until)
        return
    unclaimed = alike.filter(id=letter.id, attempts=letter.attempts)
    if not unclaimed.update(attempts=letter.attempts + 1, due=now() + _MINUTE * 2**letter.attempts):
        return
    alike.exclude(id=letter.id).delete()  # one message covers all of the same purpose
    try:
        if contact and (message := _write(letter)):
            message.send()
    except (OSError, ValueError) as error:  # their text quotes the address
        last = letter.attempts + 1 >= MOST_ATTEMPTS
        _log.warning("an e-mail was not sent (%s), and %s", type(error).__name__, "is dropped" if last else "waits")
        if not last:
            return
    alike.filter(id=letter.id).delete()
    if letter.purpose == "news":
        Contact.objects.filter(account=letter.account_id).update(quiet_until=now() + QUIET_MINUTES * _MINUTE)


def _write(letter: Letter) -> EmailMessage | None:
    """A code is made only now, so none is ever stored. In a link it follows the #, which browsers send to no server."""
    code: str | None = ""
    match letter.purpose:
        case "invitation":
            code = invitations.renew(letter.account)
        case "reset" | "confirmation" as purpose:
            code = recovery.challenge(letter.account_id, purpose)
    if code is None:
        return None
    context = {"url": settings.WARDKEY_URL, "code": code, "days": invitations.DAYS, "minutes": recovery.MINUTES}
    subject, _, body = render_to_string(f"mail/{letter.purpose}.txt", context).partition("\n\n")
    headers = {
        "Auto-Submitted": "auto-generated",
        "Message-ID": make_msgid(domain=urlsplit(settings.WARDKEY_URL).hostname),  # and not this machine's name
    }
    return EmailMessage(subject, body, to=[contacts.address_of(letter.account_id)], headers=headers)
