"""Routes through which the tests queue and watch jobs from the real web server."""

import json
import os
import signal
import time
import zlib
from itertools import count

from django.http import HttpResponse, JsonResponse, StreamingHttpResponse
from django.urls import include, path
from django.views.decorators.csrf import csrf_exempt

from ehr.jobs.queue import enqueue, find_job
from policies import ledger
from policies.actors import operator
from tests.ehr.jobs import kinds
from wardkey.serving import gateway

gateway.READER_PATIENCE = gateway.SENDER_PATIENCE  # short enough to wait for
_answered = count()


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


@csrf_exempt
def echo(request, rest=""):
    headers = {name: request.headers.get(name) for name in ("X-Forwarded-For", "X-Note")}
    body = [len(request.body), zlib.crc32(request.body)]
    return JsonResponse({"body": body, "rest": rest, "query": request.GET.dict(), "cookies": request.COOKIES} | headers)


def large(request, megabytes):
    if "streamed" in request.GET:
        return StreamingHttpResponse(bytes(2**10) for _ in range(megabytes * 2**10))
    return HttpResponse(bytes(megabytes * 2**20))


@csrf_exempt
def leave(request):
    raise SystemExit


def freeze(request):
    with ledger.organisation(operator()) as home:
        home.record("read-log")
        os.kill(os.getpid(), signal.SIGSTOP)
    return HttpResponse()


def compute(request, seconds):
    with ledger.organisation(operator()) as home:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            pass
        home.record("read-log")
    return HttpResponse()


@csrf_exempt
def hold_the_thread(request):
    time.sleep(0.3)
    return HttpResponse(str(next(_answered)))


handler500 = "wardkey.web.refusals.server_error"

urlpatterns = [
    path("echo/<path:rest>", echo),
    path("large/<int:megabytes>", large),
    path("exit", leave),
    path("freeze", freeze),
    path("hold-the-thread", hold_the_thread),
    path("first-sign-in/", hold_the_thread),
    path("compute/<int:seconds>", compute),
    path("queue/<name>", queue),
    path("watch/<job_id>", watch),
    path("logged-act", logged_act),
    path("broken-stream", broken_stream),
    path("", include("wardkey.urls")),
]
