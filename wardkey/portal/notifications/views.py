"""The page of notifications. Opening it marks those on it as seen."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from ehr.notifications import PAGE, read_notifications
from policies.actors import Actor
from wardkey.web.access import page


@page
def notifications(request: HttpRequest, actor: Actor) -> HttpResponse:
    before = request.GET.get("before", "")
    notices = read_notifications(by=actor, before=int(before) if before.isdecimal() and len(before) < 19 else None)
    context = {
        "notices": [(one, one.link and reverse(one.link.route, args=one.link.arguments)) for one in notices],
        "older": notices[-1].id if len(notices) == PAGE else None,
    }
    return render(request, "notifications/list.html", context)
