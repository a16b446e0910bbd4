"""Running a bulk export in-process, and reading its files."""

import time
from datetime import UTC, datetime

from ehr import gate
from ehr.fhir.codec import decode
from ehr.jobs import attempts
from ehr.jobs.models import Job
from ehr.marks import drop_reference
from ehr.metadata.submissions import Submission
from policies.actors import operator
from tests.ward import (
    ref,
    resource,
    user,
)


def kick_off(caller, path="$export", body=None, prefer="respond-async"):
    answer = caller.post(path, body, Prefer=prefer) if body else caller.get(path, Prefer=prefer)
    assert answer.status_code == 202, answer.body
    return answer["Content-Location"]


def work():
    for job in Job.objects.filter(kind="export", state="queued"):
        attempts.perform(attempts.claim(job.id))


def exported(caller, path="$export", body=None, **more):
    status = kick_off(caller, path, body, **more)
    work()
    return caller.get(status).body | {"status": status}


def download(caller, manifest, part="output"):
    found = []
    for file in manifest[part]:
        answer = caller.client.get(file["url"], headers={"Accept": "application/fhir+ndjson"})
        assert (answer.status_code, answer["Content-Type"]) == (200, "application/fhir+ndjson")
        lines = [decode(line) for line in answer.getvalue().splitlines()]
        assert {one["resourceType"] for one in lines} <= {file["type"]}
        found += lines
    return found


def keys(chart, caller, manifest):
    return chart.keys_of(download(caller, manifest))


def unmarked(resources):
    for one in resources:
        drop_reference(one)
    return {one["id"]: one for one in resources}


def moment():
    time.sleep(0.002)
    return datetime.now(UTC).isoformat()


def add_clinic():
    clinic = resource("Organization", "clinic", name="Hill Clinic", partOf=ref("Organization/trust"))
    others = [resource("Organization", key, name=key) for key in ("trust", "uncited")]
    gate.write(operator(), [gate.ChartChanges("org", [Submission(one, one["id"], "dir") for one in (clinic, *others)])])
    return next(
        one
        for one in gate.read(user("doctor"), gate.Directory(["Organization"])).resources
        if one["name"] == "Hill Clinic"
    )
