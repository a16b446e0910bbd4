"""Finds the studies that this hospital coordinates or is invited to. The caller checks who may see them."""

import re

from django.db.models import Q

from mlops.federation import participations, studies
from mlops.federation.kinds import StudyKind
from mlops.models import Participation, Study

MOST_LISTED = 50


def recent_ids(kind: StudyKind) -> list[str]:
    """Returns every open study and the latest of the others, newest first."""
    times: dict[str, int] = {}
    for table in (Participation.objects, Study.objects):
        rows = table.filter(kind=kind.name)
        shown = Q(state__in=(*studies.OPEN, *participations.OPEN)) | Q(id__in=rows.order_by("-time")[:MOST_LISTED])
        times.update(rows.filter(shown).values_list("id", "time"))
    return sorted(times, key=lambda id_: -times[id_])


def full_id(kind: StudyKind, start: str) -> str | None:
    """Returns the id of the one study whose id begins with these eight or more digits."""
    tables = (Participation.objects, Study.objects) if re.fullmatch(r"[0-9a-f]{8,32}", start) else ()
    ids = {id_ for table in tables for (id_,) in table.filter(kind=kind.name, id__startswith=start).values_list("id")}
    return ids.pop() if len(ids) == 1 else None
