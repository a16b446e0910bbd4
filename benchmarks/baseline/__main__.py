"""The baseline's commands. With a folder it imports the bundles there. Without, it makes the tables and a token."""

import json
import sys
from pathlib import Path

import django

_DIRECTORY = ("Location", "Organization", "Practitioner", "PractitionerRole")


def _create() -> str:
    from django.contrib.auth import get_user_model
    from django.core.management import call_command
    from rest_framework.authtoken.models import Token

    call_command("migrate", run_syncdb=True, verbosity=0)
    return str(Token.objects.create(user=get_user_model().objects.create(username="doctor")).key)


def _import(folder: Path) -> str:
    from benchmarks.baseline.models import Record

    stored: set[str] = set()  # some bundles repeat the directory
    patients = []
    for path in sorted(folder.glob("*.json")):
        resources = [entry["resource"] for entry in json.loads(path.read_bytes())["entry"]]
        patients += [one["id"] for one in resources if one["resourceType"] == "Patient"]
        Record._default_manager.bulk_create(
            Record.of(one, "" if one["resourceType"] in _DIRECTORY else patients[-1])
            for one in resources
            if one["id"] not in stored
        )
        stored.update(one["id"] for one in resources)
    return json.dumps({"created": len(stored), "patients": patients})


if __name__ == "__main__":
    django.setup()
    print(_import(Path(sys.argv[1])) if sys.argv[1:] else _create())
