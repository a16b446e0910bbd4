"""A real SMTP server on loopback, for tests of what Wardkey sends."""

import re
from contextlib import contextmanager
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.installation import free_port


class PostOffice:
    def __init__(self):
        self.port, self.received, self.refusing = free_port(), [], False
        self.variables = {"EMAIL_URL": f"smtp://127.0.0.1:{self.port}", "WARDKEY_URL": "https://portal.example"}

    async def handle_DATA(self, server, session, envelope):
        if self.refusing:
            return f"451 no room for {envelope.rcpt_tos}"
        self.received.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    @contextmanager
    def open(self):
        controller = Controller(self, hostname="127.0.0.1", port=self.port)
        controller.start()
        try:
            yield self
        finally:
            controller.stop()

    def collect(self):
        """Does the worker's round in this process, and returns what arrived."""
        from wardkey import mail

        mail.send_due()
        arrived, self.received = self.received, []
        return arrived


def code_in(letter):
    return re.search(r"Your code is ([\w-]+)", letter.get_content())[1]
