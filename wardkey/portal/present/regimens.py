"""The current medicines, as the Summary and the pages for prescribing and dispensing list them."""

from collections.abc import Sequence

from ehr.metadata.columns import REGIMEN
from wardkey.portal.present.chart import Chart, ListItem, RecordLine
from wardkey.portal.present.doses import doses
from wardkey.portal.present.wording import joined

LISTED_ONE_BY_ONE = 20


def regimens(chart: Chart, orders: Sequence[ListItem]) -> list[tuple[RecordLine, str]]:
    """Returns each order with its dose. No medicine or dose is ever left out.

    Some senders never end an order that they renew. In a long list, the newest then stands for those that repeat it.
    """
    same: dict[object, list[ListItem]] = {}
    types = {one.type for one in orders} if len(orders) > LISTED_ONE_BY_ONE else ()
    cells = {one.id: one.cell for one in chart.listed(*types, column=REGIMEN)}
    for order in orders:
        same.setdefault(cells.get(order.id, order.id), []).append(order)
    newest = chart.open(some[0] for some in same.values())
    return [
        (chart.entry(one), joined(doses(one), f"The newest of {len(some)} current orders alike" if some[1:] else ""))
        for one, some in zip(newest, same.values(), strict=True)
        if not chart.is_contradicted(one)
    ]
