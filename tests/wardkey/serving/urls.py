"""Routes through which the tests queue and watch jobs from the real web server."""

import json

from django.http import JsonResponse, StreamingHttpResponse
from django.urls import include, path
from django.views.decorators.csrf import csrf_exempt

from ehr.jobs.queue import enqueue, find_job
from policies.actors import operator
from tests.ehr.jobs import kinds


@csrf_exempt
def queue(request, name):
    return JsonResponse({"id": enqueue(getattr(kinds, name), operator(), **json.loads(request.body or "{}"))})


def watch(request, job_id):
    job = find_job(operator(), job_id)
    return JsonResponse({name: getattr(job, name) for name in ("state", "attempt", "done", "total", "cause", "result")})


def logged_act(request):
    return JsonResponse(kinds.read_log(operator(), None))


def broken_stream(request):
    def parts():
        yield b"begun"
        raise KeyError(kinds.MARKER)

    return StreamingHttpResponse(parts())


urlpatterns = [
    path("queue/<name>", queue),
    path("watch/<job_id>", watch),
    path("logged-act", logged_act),
    path("broken-stream", broken_stream),
    path("", include("wardkey.urls")),
]
