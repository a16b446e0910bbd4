"""`POST /federation/call`, where sites call their coordinator. A peer's signature is its only credential."""

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from mlops.federation import messages, server
from wardkey.web.access import declare


@csrf_exempt
@require_POST
def call(request: HttpRequest) -> HttpResponse:
    try:
        status, reply = server.receive(request.read)
    except messages.MessageRejected as rejection:
        return HttpResponse(f"{rejection}\n", "text/plain; charset=utf-8", rejection.status)
    return HttpResponse(reply, messages.MEDIA_TYPE, status)


urlpatterns = [path(messages.ROUTE, declare("token", call))]
