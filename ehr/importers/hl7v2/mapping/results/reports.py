"""ORU: each order as a DiagnosticReport, with its results, comments, documents and specimens.

A message may bring only some of an order's results, so one that it leaves out stays.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import count, takewhile

from ehr.fhir.elements import Element
from ehr.fhir.status import IN_ERROR
from ehr.importers.hl7v2.datatypes import people
from ehr.importers.hl7v2.datatypes.attachments import attachments, text_attachment
from ehr.importers.hl7v2.datatypes.codes import concept, filled, from_table, name_of, some, term
from ehr.importers.hl7v2.faults import BadMessage, Condition
from ehr.importers.hl7v2.mapping import labels
from ehr.importers.hl7v2.mapping.numbers import key_of
from ehr.importers.hl7v2.mapping.part import OLDER, PatientPart, patch_of
from ehr.importers.hl7v2.mapping.results import isolates, observations
from ehr.importers.hl7v2.mapping.results.observations import LONGEST_VALUE, Result, comments, notes_after
from ehr.importers.hl7v2.mapping.results.orders import FILLER, PLACER, Order, name_of_order, orders_in, recall_order
from ehr.importers.hl7v2.message import Segment
from ehr.importers.hl7v2.patches import Patch

# HL7 table 0123. D and W are not in it, and some senders delete a report with them.
_STATUSES = {
    **dict.fromkeys("OIS", "registered"),
    **dict.fromkeys("ARN", "partial"),
    **dict.fromkeys("CM", "corrected"),
    **dict.fromkeys("DW", IN_ERROR),
    **{"P": "preliminary", "F": "final", "X": "cancelled"},
}
_CANCELLATIONS = frozenset({"CA", "OC", "CR"})  # of ORC-1
_PROVISIONAL, _VOID = ("registered", "partial", "preliminary"), ("cancelled", IN_ERROR)
# Of table 0074, the diagnostic services, with the modalities that senders put there.
_IMAGING = frozenset({
    "RAD", "CT", "NMR", "NMS", "RX", "RUS", "CUS", "OUS", "VUS", "XRC", "CTH", "MR", "MRI", "US", "XR", "CR", "DX",
    "MG", "NM", "IMG",
})  # fmt: skip
_NEITHER = frozenset({"AU", "EC", "EN", "ICU", "NRS", "OT", "OTH", "PF", "PHR", "PHY", "PT", "RC", "RT"})
_MAY_BE_CULTURES = ("MB", "MCB", "MYC", "MIC", "MICRO")
_SERVICES = {"laboratory": "LAB", "imaging": "RAD"}
_REMEMBERED = ("results", "texts", "files", "settled")


def map_results(part: PatientPart) -> None:
    (before, orders), seen = orders_in(part, "OBR"), Counter[str]()
    names = [name_of_order(part, order) for order in orders]
    observations.map_loose_results(part, before, part.memory, names[0])
    cultures = cache(lambda: isolates.by_result(part.segments))
    part.context.history.prefetch(key_of(name, 1) for name in names)
    for order, name in zip(orders, names, strict=True):
        seen[name] += 1
        notes = notes_after(before, "PID", "PD1") if order is orders[0] else []
        _Report(part, order, key_of(name, seen[name]), cultures).map(notes + notes_after(order.segments, "OBR"))


class _Report:
    def __init__(self, part: PatientPart, order: Order, key: str, cultures: Callable[[], isolates.Organisms]) -> None:
        self.part, self.order, self.obr = part, order, order.segments[0]
        self.organisms = cultures if self.obr[26] else cache(lambda: isolates.by_number(order.segments))
        self.when = part.when.recorded_at(part.times.read(self.obr, 22))
        self.sent = list(observations.results_in(order.segments))
        collected = (part.times.time(one, 17) for one in order.all("SPM"))
        self.taken, self.status = part.times.time(self.obr, 7, needed=True) or next(collected, ""), self._status()
        corrects = self.status in ("corrected", IN_ERROR)
        self.key, self.memory = recall_order(part, key, self.taken[:10], corrects=corrects)
        # The keys of the report's Observations, texts and files, and of those that are final, in their order.
        self.results, self.texts, self.files, self.finals = (
            dict.fromkeys(self.memory.lists.get(name, ())) for name in _REMEMBERED
        )
        self.is_prose = bool(self.texts) or self._is_long()
        self.is_prose &= all((one.is_text or one.is_file) and not one.obx[6] for one in self.sent)
        self.forms: Patch = {}
        self.labels: set[str] = set()

    def _status(self) -> str:
        if self.order.orc[1].code in _CANCELLATIONS and not self.obr[25]:
            return "cancelled"
        if stated := _STATUSES.get(self.obr[25].code):
            return stated
        of_results = {one.status for one in self.sent}
        return next((one for one in ("preliminary", "corrected", "final") if one in of_results), "unknown")

    def _is_long(self) -> bool:
        """A report in words, as from radiology, is one document, however its sender cuts it up."""
        prose = [one.text for one in self.sent if one.type in ("TX", "FT") or len(one.segments) > 1]
        return sum(map(len, prose)) > LONGEST_VALUE and 2 * len(prose) > sum(one.is_text for one in self.sent)

    def map(self, notes: list[Segment]) -> None:
        part, memory, obr = self.part, self.memory, self.obr
        only_deletes = bool(self.sent) and all(one.status == IN_ERROR for one in self.sent)
        has_moved = memory.notes["patient"] != part.origin
        if not part.claims(memory, obr, deletes=only_deletes or self.status in _VOID):
            return
        self.labels = part.flags(memory, {"ORC-28": labels.confidentiality(self.order.orc[28])})
        is_newest, code, category = self._accepts("report", self.status, obr), concept(obr[4]), self._category()
        specimens = [self._specimen(one) for one in self.order.all("SPM") if one]
        self._follow_specimens(specimens, has_moved=has_moved)
        unsent = self.results.keys() - self._map_results(
            category=some([term("observation-category", category)]),
            code=code,
            effectiveDateTime=self.taken,
            issued=part.times.instant(obr, 22),
            specimen=specimens[0] if len(specimens) == 1 else None,
        )
        # The rest of an order is void if it is called off, or was the result of the patient whom it has just left.
        for key in sorted(unsent) if is_newest and (self.status in _VOID or has_moved) else ():
            self._drop(key, obr)
        kept = self.results, self.texts, self.files, self.finals
        memory.lists |= {name: list(keys) for name, keys in zip(_REMEMBERED, kept, strict=True)}
        is_empty = not (self.results or self.texts or self.files)
        if is_empty and not is_newest:
            return
        if not (code := code or next(filter(None, (concept(one.obx[3]) for one in self.sent)), {})):
            raise BadMessage(obr.at(4), "it doesn't say what was ordered", Condition.MISSING)
        left: Patch = {"encounter": None, "specimen": None} if has_moved else {}
        part.patch(
            filled(resourceType="DiagnosticReport", id=self.key, status=self.status, code=code, subject=part.subject),
            left | self._details(category, specimens, notes) if is_newest else {},
            obr,
            memory,
            when=self.when,
            always={"result": [{"reference": f"Observation/{key}"} for key in self.results]} | self.forms,
            labelled=self.labels.union(*(one.labels for one in self.sent)),
            withdrawn=(is_newest and self.status == IN_ERROR) or (is_empty and only_deletes),
        )

    def _accepts(self, key: str, status: str, at: Segment) -> bool:
        """What is final becomes provisional again only by a later change of the report, as OBR-22 dates it."""
        is_step_back = status in _PROVISIONAL and key in self.finals
        is_believed = not is_step_back or self.when.was_recorded_after(self.memory.stamps[key])
        if not (is_believed and self.memory.accepts(key, (status, self.when.recorded), self.when)):
            self.part.message.notice(at.at(), OLDER)
            return False
        _keep(self.finals, key, status not in (*_PROVISIONAL, "unknown"))
        return True

    def _category(self) -> str:
        service = self.obr[24].code
        if service in _NEITHER or (self.is_prose and not service):
            return ""
        return "imaging" if service in _IMAGING else "laboratory"

    def _specimen(self, spm: Segment) -> Element:
        part, own = self.part, spm[2][2].get() or spm[2][1].get()
        order = self.order.number(FILLER) or self.order.number(PLACER) or self.key
        made = filled(
            resourceType="Specimen",
            id=part.own_key("specimen", own or order, spm[1].get(), spm[17].get()),
            identifier=some([people.identifier(own)]),
            type=from_table(spm[4], "0487"),
            subject=part.subject,
            receivedTime=part.times.time(spm, 18),
            collection=filled(collectedDateTime=part.times.time(spm, 17), bodySite=concept(spm[8])),
        )
        return part.put(made, spm, labelled=self.labels, movable=False)

    def _follow_specimens(self, specimens: list[Element], *, has_moved: bool) -> None:
        """A specimen's key is its patient's own, so it does not move with its order. It leaves the first chart."""
        keys = {one["reference"].partition("/")[2] for one in specimens}
        earlier = self.memory.lists.get("specimens", [])
        for key in sorted({*earlier} - keys) if has_moved else ():
            self.part.delete("Specimen", key, self.obr)
        if keys or earlier:
            self.memory.lists["specimens"] = sorted(keys if has_moved else keys.union(earlier))

    def _map_results(self, **from_order: object) -> set[str]:
        """Returns the keys of all that the message speaks of."""
        part, status = self.part, "preliminary" if self.status == "partial" else self.status
        keyed = {key_of(self.key, result.name): result for result in self.sent}
        for key, result in keyed.items():
            if self.is_prose and result.is_text:
                self._drop(key, result.obx)
            elif not self._accepts(key, result.status or status, result.obx):
                continue
            elif result.is_file:
                self._set_form(self.files, key, some(attachments(result.kept)))
            elif IN_ERROR in (result.status, self.status):
                self._drop(key, result.obx)
            elif result.obx[11].code == "U" and not result.obx[5] and key in self.results:
                part.amend("Observation", key, {"status": "final"}, result.obx, subject=part.subject)
            else:
                made = observations.observation(part, key, result, status, **from_order)
                if self.obr[26] or self.obr[24].code in _MAY_BE_CULTURES:
                    made = isolates.named(made, result.obx, self.obr, self.organisms)
                part.put(made, result.obx, labelled=[*self.labels, *result.labels])
                self.results[key] = None
        if self.is_prose and (texts := [one for one in self.sent if one.is_text]):
            self._map_prose(texts, status)
        self._drop_surplus()
        self._drop_draft_lines(set(keyed))
        return set(keyed)

    def _map_prose(self, texts: list[Result], status: str) -> None:
        """Text under another OBX-3 replaces a draft, and is an addendum to what is final."""
        key = key_of(self.key, "text", name_of(texts[0].obx[3]))
        if self._accepts(key, texts[0].status or status, texts[0].obx):
            for draft in sorted(self.texts.keys() - self.finals.keys()):
                self._set_form(self.texts, draft, [])
            self._set_form(self.texts, key, some([text_attachment(observations.prose_of(texts), self.obr[4].get(2))]))

    def _set_form(self, keys: dict[str, None], key: str, forms: list[Element]) -> None:
        self.forms[f"presentedForm/{key}"] = [{"id": f"{key}.{at}"} | one for at, one in enumerate(forms, 1)]
        _keep(keys, key, bool(forms))

    def _drop_surplus(self) -> None:
        """If a test had three values under one name and now has two, the third is gone."""
        for name, values in Counter(one.name.rpartition("/")[0] for one in self.sent).items():
            further = (key_of(self.key, f"{name}/{number}") for number in count(values + 1))
            for key in takewhile(self.results.__contains__, further):
                if self._accepts(key, self.status, self.obr):
                    self._drop(key, self.obr)

    def _drop_draft_lines(self, sent: set[str]) -> None:
        """Some senders number a text's lines in OBX-4. If the final text is shorter, the draft's last ones are gone."""
        lines = (one.obx for one in self.sent if one.is_text and one.obx[4].raw.isdecimal() and len(one.obx[4].raw) < 6)
        lasts = {name_of(obx[3]): int(obx[4].raw) for obx in lines} if self.status in ("final", "corrected") else {}
        for name, last in lasts.items():
            further = (key_of(self.key, f"{name}/{number}/1") for number in count(last + 1))
            for key in takewhile(lambda key: key in self.results and key not in sent, further):
                if key not in self.finals and self._accepts(key, self.status, self.obr):
                    self._drop(key, self.obr)

    def _drop(self, key: str, at: Segment) -> None:
        if key in self.results:
            del self.results[key]
            self.part.delete("Observation", key, at)

    def _details(self, category: str, specimens: list[Element], notes: list[Segment]) -> Patch:
        obr, services = self.obr, some([_SERVICES.get(category), " ".join(self.obr[24].code.split())])
        # What a report says of itself comes whole with each message, so a comment that is left out has been removed.
        whole = {
            "status": self.status,
            "identifier": some([self.order.number(PLACER), self.order.number(FILLER)]),
            "category": [term("v2-0074", one) for one in dict.fromkeys(services)],
            "conclusion": comments(notes),
        }
        times = patch_of(
            ("effectiveDateTime", obr[7], self.taken), ("issued", obr[22], self.part.times.instant(obr, 22))
        )
        return whole | times | filled(code=concept(obr[4]), encounter=self.part.encounter, specimen=specimens)


def _keep(keys: dict[str, None], key: str, is_kept: bool) -> None:
    if is_kept:
        keys[key] = None
    else:
        keys.pop(key, None)
