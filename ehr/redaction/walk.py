"""Redacts one record. It recognises elements by their shape, so it finds them at any depth."""

import re
from collections.abc import Callable
from enum import Enum, auto
from functools import cache
from typing import Any

from audit.tlog.entry import ORGANISATION
from ehr.fhir.codec import Resource, decode
from ehr.fhir.elements import Element, elements, text, texts, values
from ehr.fhir.identifiers import secrecy
from ehr.fhir.modifiers import EXTENSION, UNKNOWN_MODIFIERS, every_element
from ehr.fhir.references import attachments_in, key_of, target_of
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES, KINDS_OF, kind_of
from ehr.metadata.labels import Vocabulary
from ehr.metadata.records import RecordMetadata
from ehr.redaction import fields
from ehr.redaction.notes import formats
from ehr.redaction.notes.cutting import cut
from ehr.redaction.notes.texts import OF_DATA, replace_narrative
from ehr.redaction.pictures import withhold_pictures
from ehr.redaction.rules import RedactionRules, files_are_cleared
from ehr.redaction.stand_ins import MODIFIED_MEDICINE, WITHHELD_MODIFIER, add_stand_in, stand_in, stand_in_for_identity

_CURRENCIES = "urn:iso:std:iso:4217"
_MARKS_OF_A_DATATYPE = frozenset({"reference", "identifier", "value", "currency", "data", "contentType", "div"})
_INCOME = re.compile("|".join(sorted(fields.INCOME)).encode())
_NO_SUBSTANCE = frozenset({"url", "id"})


class _Outcome(Enum):
    KEPT = auto()
    DROPPED = auto()
    HIDDEN = auto()  # a reference to what the reader may not see: the list item that it is part of goes with it


_KEPT, _DROPPED, _HIDDEN = _Outcome


def redact(body: bytes, metadata: RecordMetadata, rules: RedactionRules) -> Resource:
    """A fresh copy of the record for this reader, with Wardkey's ids in its references."""
    resource: Resource = decode(body)
    Walk(metadata, rules, body).record(resource)
    return resource


@cache
def _watched(free_text: bool, files: bool, extensions: bool, money: bool, in_a_bill: bool) -> frozenset[str]:
    """Returns the names that need attention at any depth: modifiers, and what this reader may not see."""
    return frozenset(UNKNOWN_MODIFIERS).union(
        () if free_text else fields.FREE_TEXT,
        () if files else {"valueBase64Binary"},
        () if extensions else {"extension"},
        () if money else fields.MONEY,
        fields.MONEY_IN_A_BILL if in_a_bill and not money else (),
    )


class Walk:
    def __init__(self, metadata: RecordMetadata, rules: RedactionRules, body: bytes) -> None:
        self.rules, self.links = rules, {link.key: link for link in metadata.links}
        self.unnamed, self.money = "unnamed" in rules.fields, "money" in rules.fields
        # A consent is shown whole or not at all: without the records that it names it would read as another.
        self.is_consent = metadata.type == "Consent"
        self.free_text = rules.gives_free_text(metadata)
        # Displays and narratives are copies of other fields and records, so they stay only where none is held back.
        self.copies = self.is_consent or (self.unnamed and "name" in rules.fields and not rules.restricted)
        self.mask = rules.mask if rules.mask and rules.mask.may_be_in(body) else None
        self.gone: set[str] = set()  # references to contained resources that were dropped
        self.withholds_pictures = rules.withholds_pictures and not self.is_consent
        self.unread_files = not self.withholds_pictures or files_are_cleared(metadata)
        extensions, is_bill = self.unnamed or self.is_consent, metadata.kind == "claim"
        self.watched = _watched(self.free_text, self.unread_files, extensions, self.money, is_bill)
        self.body, self.kind = body, metadata.kind
        self.names_modified_medicine = False
        self.losses = 0  # how often something has been taken out, which tells whether a modifier is still whole

    def record(self, resource: Resource) -> None:
        """Redacts the resource in place."""
        if self.rules.cuts is not None:
            cut(resource, self.rules.cuts)
        self._resource(resource)

    def _resource(self, resource: Resource) -> None:
        name, rules = resource["resourceType"], self.rules
        if name == "Patient" and "identity" not in rules.fields:
            stand_in_for_identity(resource)
        unseen = (
            fields.withheld(name, rules.fields) if self.unnamed else resource.keys() - fields.named(name, rules.fields)
        )
        for element in unseen:
            resource.pop(element, None)
            resource.pop(f"_{element}", None)
        if "text" in resource and not self._keeps_narrative(resource):
            del resource["text"]
        if name == "Patient" and rules.denied:
            self._drop_sensitive_parts(resource)
        elif name == "Binary" and "data" in resource and not self._attachment(resource):
            del resource["data"]
        elif name == "Observation" and not self.money and _INCOME.search(self.body):
            _drop_income(resource)
        for attachment in attachments_in(resource):
            self._relink(attachment)
        contained = self._contained(resource.pop("contained")) if "contained" in resource else None
        self._members(resource, in_list=False)
        if self.names_modified_medicine:
            add_stand_in(resource, MODIFIED_MEDICINE)
        if contained:
            resource["contained"] = contained

    def _keeps_narrative(self, resource: Resource) -> bool:
        if text(resource, "text.status") == "additional" and resource["resourceType"] != "Patient":
            return self.free_text and not self.rules.cites_unreleased  # it says more than the elements, like a note
        return "narrative" in self.rules.fields and not self.rules.restricted

    def _drop_sensitive_parts(self, patient: Resource) -> None:
        """A Patient takes no category, or denying one would hide the whole person. Its parts are judged one by one."""
        is_sensitive: dict[str, Callable[[Any], bool]] = {
            "identifier": lambda identifier: any(map(self._is_denied_service, elements(identifier, "assigner"))),
            "managingOrganization": self._is_denied_service,
            "generalPractitioner": self._is_denied_service,
            "contact": lambda contact: any(map(self._is_denied_service, elements(contact, "organization"))),
        }
        for name in is_sensitive.keys() & patient.keys():
            if type(value := patient[name]) is list:
                value[:] = [one for one in value if not is_sensitive[name](one)]
            elif is_sensitive[name](value):
                del patient[name]
        for node in every_element(patient):
            if "extension" in node:  # the walk removes a list that is left empty
                node["extension"] = [one for one in elements(node, "extension") if not self._is_denied_extension(one)]

    def _is_denied_extension(self, extension: Element) -> bool:
        cited = (one for node in every_element(extension) for one in elements(node, "valueReference"))
        return self._reveals_denied(extension) or any(map(self._is_denied_service, cited))

    def _is_denied_service(self, reference: Any) -> bool:
        """Whether the organisation's name, such as "Methadone clinic", reveals a category that the reader is denied."""
        link = self.links.get(key_of(reference) or "") if type(reference) is dict else None
        names = filter(None, (text(reference, "display"), link and link.name))
        return any(self._reveals_denied({"organization": {"display": name}}) for name in names)

    def _contained(self, items: Any) -> list[Resource]:
        kept = []
        for item in items if type(items) is list else ():
            name = text(item, "resourceType") if type(item) is dict and type(item.get("resourceType")) is str else ""
            may_see = name in DIRECTORY_TYPES or (name in CHART_TYPES and self._may_contain(item))
            if may_see and not (self.kind == "identity" and self._reveals_denied(item)):
                kept.append(item)
            else:
                self.gone.add(f"#{text(item, 'id')}")
        for item in kept:
            if not self.unnamed:
                item.pop("meta", None)
            self._resource(item)
        return kept

    def _may_contain(self, resource: Resource) -> bool:
        kind = kind_of(resource)
        return kind in self.rules.kinds and (kind != "note" or self.free_text)

    def _members(self, node: Element, in_list: bool) -> _Outcome:
        lost = None
        for name, value in node.items():
            shape = type(value)
            if name in self.watched:
                if name in UNKNOWN_MODIFIERS and values(node, name):
                    node[name] = self._extensions(value) if name == EXTENSION else self._rules(value)
                    continue
                fate = _DROPPED
            elif shape is dict:
                fate = self._element(value, False)
            elif shape is list:
                fate = self._items(value)
            else:
                if self.mask and not (name == "data" and "contentType" in node):  # `_attachment` has masked that
                    node[name] = self._masked(value)
                continue
            if fate is not _KEPT:
                self.losses += 1
                if fate is _HIDDEN and in_list:
                    return _DROPPED
                lost = [name] if lost is None else [*lost, name]
        if lost is None:
            return _KEPT
        for name in lost:
            del node[name]
        return _DROPPED if node.keys() <= _NO_SUBSTANCE else _KEPT

    def _items(self, items: list[Any]) -> _Outcome:
        kept = []
        for item in items:
            shape = type(item)
            if shape is dict:
                if self._element(item, True) is _KEPT:
                    kept.append(item)
            elif shape is not list:
                kept.append(self._masked(item) if self.mask else item)
            elif self._items(item) is _KEPT:
                kept.append(item)
        self.losses += len(items) - len(kept)
        items[:] = kept
        return _KEPT if kept else _DROPPED

    def _extensions(self, given: Any) -> Any:
        """Each modifier extension whole, or else a stand-in. A part of one could mean the opposite."""
        shown = [
            one if self._keeps_whole(one) else self._stand_in(one) for one in values({EXTENSION: given}, EXTENSION)
        ]
        return given if shown[0] is given else shown

    def _keeps_whole(self, modifier: Any) -> bool:
        if type(modifier) is not dict or self._reveals_denied(modifier):
            return False
        if not (self.unnamed and "notes" in self.rules.fields):
            plain = fields.FLAG_MODIFIER if self.kind in fields.KINDS_WITHOUT_CODES else fields.CODED_MODIFIER
            if not (modifier.keys() <= plain or modifier == stand_in(text(modifier, "valueUri"))):
                return False
        # A review passes over modifiers, since one that was cut could mean the opposite.
        reads_notes = self.free_text and self.rules.cuts is None
        if not reads_notes and any(one.keys() & fields.NOTE_VALUES for one in every_element(modifier)):
            return False
        losses = self.losses
        return self._element(modifier, False) is _KEPT and self.losses == losses

    def _stand_in(self, modifier: Any) -> Element:
        """Under a restriction no stand-in names its modifier, since a name, or a missing one, could reveal a secret."""
        url = "" if self.rules.restricted or self.rules.denied else text(modifier, "url")
        return stand_in(self.mask.text(url) if self.mask else url)

    def _rules(self, address: Any) -> str:
        if type(address) is not str or self._reveals_denied({"url": address}):
            return WITHHELD_MODIFIER
        return WITHHELD_MODIFIER if self.mask and self.mask.finds(address) else address

    def _reveals_denied(self, extension: Element) -> bool:
        return bool(self.rules.denied) and not self.rules.denied.isdisjoint(
            Vocabulary.starter().is_sensitive(extension)
        )

    def _masked(self, value: Any) -> Any:
        assert self.mask
        if type(value) is str:
            return self.mask.text(value)
        return self.mask.text(str(value)) if type(value) is int and self.mask.finds(str(value)) else value

    def _element(self, node: Element, in_list: bool) -> _Outcome:
        if _MARKS_OF_A_DATATYPE.isdisjoint(node):
            return self._members(node, in_list)
        if not self.money and ("currency" in node or node.get("system") == _CURRENCIES):
            return _DROPPED
        if "value" in node and (field := secrecy(node)) and field not in self.rules.fields:
            return _DROPPED
        if "div" in node:
            if not (self.free_text or "narrative" in self.rules.fields):
                return _DROPPED
            self._narrative(node)
        if ("contentType" in node or "data" in node) and "dimensions" not in node and not self._attachment(node):
            return _DROPPED
        if (key := key_of(node)) is not None:
            return self._reference(node, key)
        return self._members(node, in_list)

    def _narrative(self, node: Element) -> None:
        """Leaves only its words, if it has a picture that is withheld or markup that splits a masked id."""
        markup, mask = text(node, "div"), self.rules.mask
        has_picture = self.withholds_pictures and formats.EMBEDDED_FILE.search(markup)
        if has_picture or mask:
            words = formats.words_in_html(mask.text(markup) if mask else markup)
            if has_picture or (mask and mask.finds(words)):
                replace_narrative(node, mask.text(words) if mask else words)

    def _attachment(self, node: Element) -> bool:
        """Masks the file. Returns False if the reader gets no free text, and so no part of an attachment."""
        names_records = self.is_consent and type(node.get("data")) is list  # a provision, which is no attachment
        if self.free_text and "data" in node and not names_records:
            had = node["data"]
            if self.withholds_pictures:
                withhold_pictures(node, reviewed=self.unread_files)
            if self.rules.mask and "data" in node:
                self.rules.mask.attachment(node)
            self.losses += node.get("data") is not had
        return self.free_text

    def _relink(self, attachment: Element) -> None:
        link = self.links.get(text(attachment, "url"))
        is_in_the_chart = link is not None and link.found
        # They describe the whole file, of which this reader may get a cut or masked copy.
        if self.rules.cuts is not None or (is_in_the_chart and self.rules.mask):
            for name in OF_DATA:
                attachment.pop(name, None)
        if link and is_in_the_chart:
            del attachment["url"]
            if self.rules.sees(link):
                attachment["url"] = f"{link.type}/{link.id}"

    def _reference(self, node: Element, key: str) -> _Outcome:
        link = self.links.get(key)
        if link is None or not link.found:
            return self._loose_reference(node, key)
        seen = self.is_consent or self.rules.sees(link)
        if not seen and not (link.type == "Medication" and link.name):
            return _HIDDEN
        node.pop("reference", None)
        if not self.copies:
            node.pop("identifier", None)
            if link.type not in DIRECTORY_TYPES:
                node.pop("display", None)
        # A prescription has its medicine's labels, so whoever sees the one may know the other's name.
        if link.name and (not self.is_consent or self.rules.sees(link)):
            node.setdefault("display", link.name)
        # The name does not carry the medicine's modifier, and the reader's copy of the chart may lack that record.
        if link.modified and (not seen or link.id.startswith(f"{ORGANISATION}-")):
            self.names_modified_medicine = True
        if node:
            self._members(node, False)
        if seen:
            node["reference"] = f"{link.type}/{link.id}"
        return _KEPT

    def _loose_reference(self, node: Element, key: str) -> _Outcome:
        """Redacts a reference that dangles or points to a contained resource, going by the type of its target."""
        name, _, names = target_of(key)
        if name not in DIRECTORY_TYPES and not self.is_consent:
            if key in self.gone or (name in CHART_TYPES and self.rules.kinds.isdisjoint(KINDS_OF[name])):
                return _HIDDEN
            if not self.copies:
                node.pop("display", None)
        by_system = "?" in key and secrecy({"system": names[0].partition("?")[2].partition("|")[0]})
        if by_system and by_system not in self.rules.fields:
            return _DROPPED
        return self._members(node, False)


def _drop_income(observation: Resource) -> None:
    def is_income(finding: Any) -> bool:
        return not fields.INCOME.isdisjoint(texts(finding, "code.coding.code"))

    if is_income(observation):
        for name in [name for name in observation if name.startswith("value")]:
            del observation[name]
    if type(parts := observation.get("component")) is list:
        parts[:] = [part for part in parts if not is_income(part)]
