"""Readable names for the accounts, wards and organisations that have access to a chart."""

from collections.abc import Collection

from django.db.models import Q

from policies.engine.events import DEPARTMENT, STAFF_NUMBER, WARD
from policies.engine.rules.ward_rules import PRACTITIONER
from policies.models import Account, Organisation
from policies.wards.wards import ward_names


def holder_names(handles: Collection[str]) -> dict[str, str]:
    """Returns the names by handle, leaving out any that no account, ward or organisation has."""
    ids, asked = {one.partition(":")[2] for one in handles}, set(handles)
    found = Q(id__in=ids) | Q(
        staff_number__in={one[len(STAFF_NUMBER) :] for one in asked if one.startswith(STAFF_NUMBER)}
    )
    found |= Q(practitioner__in={one.removeprefix("group:") for one in asked if one.startswith(PRACTITIONER)})
    names = {
        handle: f"{one.display_name} ({one.role}{'' if one.is_active else ', inactive'})"
        for one in Account.objects.filter(found)
        for handle in one.as_logged.handles
        if handle.startswith(("user:", STAFF_NUMBER, PRACTITIONER))
    }
    names |= {f"org:{one.id}": one.name for one in Organisation.objects.filter(id__in=ids)}
    names |= {WARD + id_: f"The staff of {name}" for id_, name in ward_names().items()}
    names |= {one: f"The {one[len(DEPARTMENT) :]} department" for one in asked if one.startswith(DEPARTMENT)}
    return {handle: name for handle, name in names.items() if handle in asked}
