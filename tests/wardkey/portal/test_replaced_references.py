"""A reference that a save has replaced is shown as a former one, never as the record's present one."""

from django.utils.html import strip_tags

from tests.apps import Browser
from tests.ward import admit, amend, read, user


def test_a_replaced_reference_is_labelled_as_former(db):
    chart = admit(managingOrganization={"reference": "Organization/old", "display": "Old Mill Surgery"})
    clerk = user("reception")
    amend(clerk, read(clerk, chart, "Patient", "p") | {"managingOrganization": {"display": "Hill Street Surgery"}}, 1)
    page = Browser(user("patient", chart)).get(f"/patients/{chart.id}/details/").text
    assert "Hill Street Surgery Formerly Old Mill Surgery" in " ".join(strip_tags(page.replace("<", " <")).split())
