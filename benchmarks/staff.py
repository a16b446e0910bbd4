"""Onboarding staff from a file and over SCIM, and making the SIEM's messages, at two sizes."""

import argparse
import io
import math
import time
from collections.abc import Callable
from typing import Any

from benchmarks.harness import scratch

_SAMPLE = 50  # requests of each sort
_CORE = "urn:ietf:params:scim:schemas:core:2.0"


def _measure(size: int) -> dict[str, float]:
    """Seconds for each step, in a new installation. Requests go through Django in this process."""
    from django.core.management import call_command
    from django.test import Client

    from audit import sequencer
    from ehr.administration.provisioning import access, mappings
    from ehr.administration.staff_import import import_staff
    from policies.actors import operator
    from policies.models import Account
    from wardkey import installation
    from wardkey.siem.messages import messages

    installation.create("Benchmark")
    call_command("scim", "add", "directory", stdout=(token := io.StringIO()), stderr=io.StringIO())
    client, times = Client(headers={"Authorization": f"Bearer {token.getvalue().strip()}", "Host": "localhost"}), {}

    def timed(name: str, step: Callable[[int], object], repeats: int = 1) -> None:
        start = time.perf_counter()
        for number in range(repeats):
            step(number)
        times[name] = (time.perf_counter() - start) / repeats

    def call(method: str, path: str, body: object = None) -> Any:
        answer = getattr(client, method)(f"/scim/v2/{path}", body, content_type="application/scim+json")
        if answer.status_code >= 300:
            raise SystemExit(answer.text)
        return answer.json() if answer.content else None

    def patch(resource: str, **operation: object) -> None:
        call(
            "patch", resource, {"schemas": ["urn:ietf:params:scim:api:messages:2.0:PatchOp"], "Operations": [operation]}
        )

    def map_group(_: int) -> None:
        mappings.propose(by=operator(), group=group, role="doctor", wards=[])
        access.apply_due(seconds=math.inf)

    def hire(number: int) -> None:
        new.append(call("post", "Users", {"schemas": [f"{_CORE}:User"], "userName": f"new{number}"})["id"])

    rows = "".join(f"n{one},nurse,Nurse {one},n{one}@example.org,Ward {one % 10}\n" for one in range(size))
    file = f"user,role,full name,email,wards\n{rows}".encode()
    for name in ("import the list", "import it again"):
        timed(name, lambda _: import_staff(by=operator(), file=io.BytesIO(file), source="default"))
    members, new = (
        [{"value": one} for one in Account.objects.filter(role="nurse").values_list("id", flat=True)],
        list[str](),
    )
    group = call("post", "Groups", {"schemas": [f"{_CORE}:Group"], "displayName": "All"})["id"]
    timed("put all in a group", lambda _: patch(f"Groups/{group}", op="add", path="members", value=members))
    timed("map that group", map_group)
    timed("find a user by name", lambda number: call("get", f'Users?filter=userName eq "n{number}"'), _SAMPLE)
    timed("find one by address", lambda _: call("get", 'Users?filter=emails.value eq "n1@example.org"'))
    timed("read the group", lambda _: call("get", f"Groups/{group}"))
    timed("add a user", hire, _SAMPLE)
    timed(
        "join the group",
        lambda at: patch(f"Groups/{group}", op="add", path="members", value=[{"value": new[at]}]),
        _SAMPLE,
    )
    timed("deactivate a user", lambda at: patch(f"Users/{new[at]}", op="replace", path="active", value=False), _SAMPLE)
    timed("make 500 SIEM messages", lambda at: messages(500 * at, 500), sequencer.sequence().size // 500)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks staff", description=__doc__)
    parser.add_argument("--staff", type=int, nargs=2, default=[200, 2000], metavar="N", help="default: %(default)s")
    columns = []
    for size in (sizes := parser.parse_args().staff):
        with scratch.installation(scratch.WARDKEY) as environment:
            columns.append(scratch.call(environment, _measure, size))
    print(f"{f'Seconds, on {scratch.database_name()}':26}", *(f"{f'{size:,} staff':>12}" for size in sizes))
    for name in columns[0]:
        print(f"{name:26}", *(f"{times[name]:12.3f}" for times in columns))


if __name__ == "__main__":
    main()
