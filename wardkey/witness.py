"""`POST /witness/add-checkpoint`: the C2SP witness protocol. A log's signature is its only credential."""

from http import HTTPStatus

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from audit.tlog.notes import NoteError
from audit.tlog.witnessing import LONGEST_BODY, SIZE_TYPE, Submission
from audit.watching import Declined, cosign
from wardkey.web.access import public


@public
@csrf_exempt
@require_POST
def add_checkpoint(request: HttpRequest) -> HttpResponse:
    body = request.read(LONGEST_BODY + 1)
    if len(body) > LONGEST_BODY:
        return _answer(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a request has at most {LONGEST_BODY} bytes\n")
    try:
        return _answer(HTTPStatus.OK, str(cosign(Submission.parse(body))))
    except NoteError as error:
        return _answer(HTTPStatus.BAD_REQUEST, f"{error}\n")
    except Declined as declined:
        return _answer(declined.status, f"{declined}\n")


def _answer(status: HTTPStatus, text: str) -> HttpResponse:
    content_type = SIZE_TYPE if status == HTTPStatus.CONFLICT else "text/plain; charset=utf-8"
    return HttpResponse(text, content_type, status)


urlpatterns = [path("witness/add-checkpoint", add_checkpoint, name="add-checkpoint")]
