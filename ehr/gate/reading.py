"""Reading a chart, a record, and a record's earlier versions."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence

from django.utils.timezone import get_default_timezone
from msgspec.structs import replace

from audit.tlog.entry import ORGANISATION
from ehr.fhir.codec import Resource, decode
from ehr.fhir.search import Bookmark
from ehr.fhir.types import CHART_TYPES
from ehr.gate import vault
from ehr.gate.access import ChartAccess
from ehr.gate.directory import Directory, cited_by
from ehr.gate.release import Release, Saved, kinds_of, log_release, refuse, release
from ehr.metadata.extraction import Extractor
from ehr.metadata.records import RecordMetadata
from ehr.metadata.resolving import resolve_chart
from ehr.metadata.submissions import Submission
from ehr.models.value_sets import vocabulary, vocabulary_edition
from policies import ledger
from policies.actors import Actor
from policies.engine.terms import Kind

Selection = Callable[[list[Resource]], Sequence[Resource]]
_LIKELY_ALL = 1000  # a first page of this size gets its sealed bodies along with the facts, in one statement


def read_chart(
    actor: Actor,
    patient: str,
    types: Collection[str] | None = None,
    *,
    select: Selection | None = None,
    after: Bookmark | None = None,
    count: int | None = None,
    details: ledger.Details | None = None,
    citing: Collection[str] = (),
) -> Release:
    """The patient's records of those types, or of all, that the actor may see. Raises `Refused`.

    `select` filters and sorts. It is given redacted records, so no hidden value can change its result. Without it the
    order is by id, the Patient first, and only the page that is asked for is opened. A page begins `after` the
    last record of the one before, so that writes between the two shift nothing.

    A role that may read the directory also gets its records of the types in `citing` that the page cites. This event
    covers them, since one in the organisation's chain would put the reads of all charts in one queue.
    """
    kinds = kinds_of(types)
    details = {"types": None if types is None else sorted(types), **(details or {})}
    with ledger.transaction(actor, patient) as chains:
        access = admitted_to_read(chains[patient], "search", kinds, details)
        keys, role = access.chain.keys, access.chain.context.role
        if citing := (citing if role and "directory" in role.powers else ()):
            details = {**details, "with directory": True}
        at_once = select is not None or count is None or (not after and count >= _LIKELY_ALL)
        stored = vault.by_type(keys, None if types is None else CHART_TYPES & {*types, "Patient"}, bodies=at_once)
        access.know(record.metadata for record in stored.values())
        asked = (record for _, record in sorted(stored.items()) if types is None or record.metadata.type in types)
        visible = [record for record in asked if access.shows(record.metadata)]
        start = bisect_right(visible, after.last.id, key=lambda record: record.metadata.id) if after else 0
        opened = visible if select else visible[start:][:count]
        if not at_once:
            opened = vault.with_bodies(opened)
        access.follow(record.metadata for record in opened)

        def shown() -> list[Resource]:
            return [access.show(record.metadata, vault.open_body(keys, record)) for record in opened]

        # Unless the selection has to see the records first, they are opened once the lock is free again.
        selected = select(shown()) if select else None
        if selected is not None and after:
            start = after.start_in(selected)
        page = None if selected is None else selected[start:][:count]
        released = opened if page is None else [stored[resource["id"]] for resource in page]
        log_release(access, "search", kinds, details, (record.metadata for record in released))
    total = len(visible if selected is None else selected)
    resources = shown() if page is None else page
    return release(access, resources, total, more=start + len(resources) < total, cited=cited_by(resources, citing))


def read_record(actor: Actor, name: str, id_: str, version: int | None = None) -> Release:
    """One record of the type `name`. What is missing and what is not allowed raise the same `Refused`."""
    patient, kinds = vault.owner_of(id_), kinds_of([name])
    details = {"types": [name], "record": id_[:64], "version": version}
    with ledger.transaction(actor, patient) as chains:
        access = admitted_to_read(chains[patient], "read", kinds, details)
        keys = access.chain.keys
        stored = vault.by_id(keys, {id_, patient}, bodies=True)
        access.know(record.metadata for record in stored.values())
        record = stored.get(id_)
        if record is None or record.metadata.type != name or not access.shows(record.metadata):
            refuse(access, "read", "no such record, or it is withheld", kinds, details)
        metadata = latest = record.metadata
        if version is None or version == latest.version:
            body = vault.open_body(keys, record)
        else:
            earlier = _earlier(access, latest, version) if 0 < version < latest.version else None
            if earlier is None or not access.shows(earlier[0]):
                refuse(access, "read", "no such version, or it is withheld", kinds, details)
            metadata, body = earlier
        access.follow([metadata])
        log_release(access, "read", kinds, details, [metadata])
    history = [Saved(number, one.saved, one.by) for number, one in enumerate(latest.versions, 1)]
    return release(access, [access.show(metadata, body)], 1, history=history)


def admitted_to_read(chain: ledger.Chain, act: str, kinds: Collection[Kind], details: ledger.Details) -> ChartAccess:
    access = ChartAccess(chain, "read")
    if not chain.exists or chain.name == ORGANISATION or access.verdicts.kinds.isdisjoint(kinds):
        refuse(access, act, "the rules do not permit it", kinds, details)
    return access


def _earlier(access: ChartAccess, latest: RecordMetadata, number: int) -> tuple[RecordMetadata, bytes]:
    """An earlier version, judged as if it were in today's chart: with today's value sets, and today's links."""
    keys = access.chain.keys
    body = vault.open_version(keys, latest, number)
    # The fullUrls of the bundle that it came in are gone, and most mean what the latest version's do.
    neighbours = {link.key: link.means for link in latest.links}
    submission = Submission(decode(body), latest.key, latest.source, latest.url, neighbours)
    reader = Extractor(vocabulary(vocabulary_edition()), get_default_timezone())
    own = reader.metadata(latest.id, submission, latest.versions[number - 1], None)
    own = replace(own, versions=latest.versions[:number], person=latest.person)
    metadata = resolve_chart(vault.whole_chart(keys) | {own.id: own}, Directory().around(keys))[own.id]
    return replace(metadata, categories=metadata.categories | latest.categories), body
