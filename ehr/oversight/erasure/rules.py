"""What erasure does to each table. A test fails until a new model is listed here, and erasure obeys the list."""

from typing import NamedTuple


class Deleted(NamedTuple):
    """The rows in which `column` is the patient's id."""

    column: str


class DeletedWithAccount(NamedTuple):
    """The rows in which `column` is the id of an account that the erasure closes."""

    column: str


class Handled(NamedTuple):
    """It takes more than one column to find or change the rows."""

    by: str


class Retained(NamedTuple):
    because: str


_NO_PATIENT = Retained("it holds nothing about a patient")
_THE_LOG = Retained("the log is pseudonymous, and what is sealed in a patient's chain goes with their key")
_STUDY = Retained("it holds plans and differentially private sums, and drawing those again would show who left")
_SHREDDED = Handled("ehr.gate.store.shredding")
_PROJECTED = Handled("policies.ledger.projection")

ERASURE_RULES: dict[str, Deleted | DeletedWithAccount | Handled | Retained] = {
    "privacy.DataKey": Deleted("owner"),
    "ehr.Chart": _SHREDDED,
    "ehr.Record": _SHREDDED,
    "ehr.Body": _SHREDDED,
    "ehr.Lookup": _SHREDDED,
    "ehr.Part": _SHREDDED,
    "ehr.Summary": _SHREDDED,
    "ehr.Batch": _NO_PATIENT,
    "ehr.Usage": DeletedWithAccount("account"),
    "ehr.Review": Deleted("owner"),
    "ehr.Notification": Deleted("owner"),
    "ehr.Opening": Retained("it repeats what the log shows, and is dropped after 60 days"),
    "ehr.ValueSet": _NO_PATIENT,
    "ehr.Edition": _NO_PATIENT,
    "ehr.DrugList": _NO_PATIENT,
    "ehr.Classification": Retained("it says what a code means, and not who has it"),
    "ehr.OutdatedChart": Deleted("owner"),
    "ehr.UnknownCodes": Deleted("owner"),
    "exports.Parcel": Deleted("owner"),
    "exports.Export": Retained("its order holds types and ids, and is dropped after a day"),
    "ehr.Transfer": _NO_PATIENT,
    "ehr.TransferRequirement": _NO_PATIENT,
    "feeds.Feed": _NO_PATIENT,
    "notes.ScannedChart": Deleted("patient"),
    "notes.ReviewRequest": Deleted("patient"),
    "notes.TrackRecord": Retained("it holds totals, and a few tokens that mean nothing without the patient's key"),
    "feeds.Failure": Handled("ehr.feeds.failures"),
    "feeds.Remembered": Deleted("owner"),
    "jobs.Job": Retained("its arguments and results are ids and counts"),
    "jobs.Piece": Retained("an upload belongs to no chart until its job has run, and is deleted then"),
    "policies.Account": Handled("ehr.oversight.erasure.destruction"),
    "policies.AccountRequest": _NO_PATIENT,
    "policies.Token": DeletedWithAccount("account"),
    "policies.Client": _NO_PATIENT,
    "policies.App": _NO_PATIENT,
    "policies.Grant": Retained("it repeats what the log shows, and opens nothing once the chart's key is gone"),
    "smart.AppToken": Deleted("patient"),
    "smart.SigningKey": _NO_PATIENT,
    "policies.GroupMapping": _NO_PATIENT,
    "provisioning.Person": _NO_PATIENT,
    "provisioning.Group": _NO_PATIENT,
    "provisioning.Membership": _NO_PATIENT,
    "policies.Assertion": _NO_PATIENT,
    "policies.Relationship": _PROJECTED,
    "policies.Assignment": _PROJECTED,
    "policies.Ward": _NO_PATIENT,
    "policies.Rota": _NO_PATIENT,
    "policies.StaffNumber": _NO_PATIENT,
    "policies.Consent": _PROJECTED,
    "policies.Retention": Retained("it is the record that an id was erased"),
    "policies.Organisation": _NO_PATIENT,
    "policies.PolicyVersion": _NO_PATIENT,
    "policies.Proposal": _NO_PATIENT,
    "policies.Invitation": DeletedWithAccount("account"),
    "policies.Challenge": DeletedWithAccount("account"),
    "policies.Contact": DeletedWithAccount("account"),
    "policies.Letter": DeletedWithAccount("account"),
    "policies.SingleSignOn": DeletedWithAccount("account"),
    "policies.Premises": _NO_PATIENT,
    "policies.Budget": _NO_PATIENT,
    "policies.Share": _NO_PATIENT,
    "policies.Spending": _NO_PATIENT,
    "policies.CohortPart": Retained("it is an index into the log"),
    "mlops.StoredDataset": _NO_PATIENT,
    "mlops.UploadedRows": Retained("an outside table has no link to a chart; `wardkey dataset remove` deletes it"),
    "mlops.StoredRelease": Retained("it is differentially private, and computing it again would point at the patient"),
    "mlops.Peer": _NO_PATIENT,
    "mlops.Study": _STUDY,
    "mlops.StudySite": _STUDY,
    "mlops.Participation": _STUDY,
    "mlops.RegisteredModel": Retained("its weights are differentially private, and its audit has only group figures"),
    "audit.Event": _THE_LOG,
    "audit.Unsealed": _THE_LOG,
    "audit.Leaf": _THE_LOG,
    "audit.SignedCheckpoint": _THE_LOG,
    "audit.Bookmark": _NO_PATIENT,
    "audit.Tally": _NO_PATIENT,
    "audit.Witness": _NO_PATIENT,
    "audit.WatchedLog": _NO_PATIENT,
    "sending.SentForm": Retained("its key is with the browser that sent it, and it is dropped after a day"),
    "sessions.Session": Handled("ehr.oversight.erasure.destruction"),
    "account.EmailAddress": DeletedWithAccount("user"),
    "account.EmailConfirmation": DeletedWithAccount("email_address__user"),
    "mfa.Authenticator": DeletedWithAccount("user"),
    "socialaccount.SocialAccount": DeletedWithAccount("user"),
    "socialaccount.SocialToken": DeletedWithAccount("account__user"),
    "socialaccount.SocialApp": _NO_PATIENT,
    "auth.Group": _NO_PATIENT,
    "auth.Permission": _NO_PATIENT,
    "contenttypes.ContentType": _NO_PATIENT,
}
