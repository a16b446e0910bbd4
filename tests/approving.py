"""An officer who approves every account change that waits."""

from ehr.administration import approvals
from tests import ward


def approve_all():
    officer = ward.user("privacy-officer")
    waiting = [one.id for one in approvals.waiting(by=officer, to_approve=True)]
    assert approvals.answer(by=officer, requests=waiting, how="approve") == (len(waiting) or None, [])
