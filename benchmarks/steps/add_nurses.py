"""Runs `wardkey user add` as often as the argument says, in one process. Any release's Python path will do."""

import sys

import django
from django.conf import settings
from django.core.management import call_command

if __name__ == "__main__":
    django.setup()
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]  # a real one would take minutes
    for number in range(int(sys.argv[1])):
        call_command("user", "add", f"nurse{number}", "--role", "nurse", "--full-name", f"Nurse Number {number}")
