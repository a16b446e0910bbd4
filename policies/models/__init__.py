"""The tables of the `policies` app. All but the credentials and the staff numbers are projections of the log.

Only `policies.ledger.projection` writes a projection, in the transaction that logs the change. A row that is stored in
any other way makes the verifier's replay disagree.
"""

from policies.models.accounts import Account, AccountRequest, GroupMapping, Organisation, Premises
from policies.models.apps import App, Grant
from policies.models.budgets import Budget, CohortPart, Share, Spending
from policies.models.credentials import Assertion, Challenge, Client, Contact, Invitation, Letter, SingleSignOn, Token
from policies.models.names import open_name, seal_name, spelling
from policies.models.patients import Assignment, Consent, Relationship, Retention
from policies.models.policy import PolicyVersion, Proposal
from policies.models.wards import Rota, StaffNumber, Ward, read_rota

__all__ = [
    "Account",
    "AccountRequest",
    "App",
    "Assertion",
    "Assignment",
    "Budget",
    "Challenge",
    "Client",
    "CohortPart",
    "Consent",
    "Contact",
    "Grant",
    "GroupMapping",
    "Invitation",
    "Letter",
    "Organisation",
    "PolicyVersion",
    "Premises",
    "Proposal",
    "Relationship",
    "Retention",
    "Rota",
    "Share",
    "SingleSignOn",
    "Spending",
    "StaffNumber",
    "Token",
    "Ward",
    "open_name",
    "read_rota",
    "seal_name",
    "spelling",
]
