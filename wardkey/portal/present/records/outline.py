"""Any resource as labelled fields, so that an element that no section knows can still be read."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.utils.text import capfirst

from ehr.fhir.claims import money
from ehr.fhir.codec import Resource
from ehr.fhir.elements import elements, text, texts, values
from ehr.fhir.modifiers import EXTENSION
from ehr.fhir.references import REPLACED_REFERENCE
from ehr.redaction.stand_ins import is_stand_in
from wardkey.portal.present import doses, layouts
from wardkey.portal.present.chart import Chart, kind, path
from wardkey.portal.present.codes import meaning, system_name
from wardkey.portal.present.dates import parse
from wardkey.portal.present.modifiers import described, modifier_name
from wardkey.portal.present.records.attachments import is_attachment
from wardkey.portal.present.values import address, human_name, quantity, ratio, span
from wardkey.portal.present.wording import concept, joined, wording_of, words

MAX_DEPTH = 8
_PLUMBING = {"resourceType", "id", "meta", "fullUrl"}
_TYPE_SUFFIX = re.compile(
    r"(?<=[a-z])(CodeableConcept|Coding|Reference|DateTime|Boolean|String|Integer|Decimal)$"
    r"|(?<=^value)[A-Z].*|(?<=^effective)[A-Z].*"
)
_CODED = {"status", "intent", "gender", "use", "priority", "criticality", "severity", "outcome", "type", "category"}
_CODED |= {"docStatus", "kind", "mode", "purpose", "action", "relation", "lifecycleStatus"}
_AMOUNTS = {"doseQuantity", "doseRange", "dose", "quantity", "expectedSupplyDuration", "daysSupply"}
_LABELS = {
    "subject": "Patient",
    "telecom": "Contact",
    "serviceProvider": "Organisation",
    "reasonCode": "Reason",
    "birthsex": "Sex at birth",
    "mothersMaidenName": "Mother's maiden name",
    "ombCategory": "Category",
    "doseQuantity": "Dose",
    "doseAndRate": "Amount",
    REPLACED_REFERENCE: "Formerly",
}
_PUBLISHER = re.compile(r"^(us-core|patient)-")


@dataclass(frozen=True, slots=True)
class Value:
    text: str = ""
    aside: str = ""
    path: str = ""
    fields: tuple["Field", ...] = ()


@dataclass(frozen=True, slots=True)
class Field:
    label: str
    values: tuple[Value, ...]


def outline(chart: Chart, resource: Resource) -> tuple[Field, ...]:
    return _Outliner(chart, resource).fields(resource, 0)


@dataclass(frozen=True, slots=True)
class _Outliner:
    chart: Chart
    resource: Resource

    def fields(self, node: dict[str, Any], depth: int) -> tuple[Field, ...]:
        found = []
        # Files put extensions first, and a reader wants them last. One that changes the meaning keeps its place.
        for name, content in sorted(node.items(), key=lambda item: item[0] == "extension"):
            if name in _PLUMBING or name.startswith("_") or (name == "text" and isinstance(content, dict)):
                continue
            if name == EXTENSION:
                found += [self.modifier(item, depth) for item in values(content)]
            elif name == "extension":
                found += [self.extension(item, depth) for item in values(content) if isinstance(item, dict)]
            else:
                shown = filter(None, (self.value(name, item, depth) for item in values(content) if item is not None))
                found.append(Field(_LABELS.get(name) or words(_TYPE_SUFFIX.sub("", name)), tuple(shown)))
        return tuple(field for field in found if field.values)

    def extension(self, node: dict[str, Any], depth: int) -> Field:
        content = self.value("", {name: item for name, item in node.items() if name != "url"}, depth)
        name = _PUBLISHER.sub("", text(node, "url").rpartition("/")[2])
        if known := meaning("", text(node, "valueCode"), name):
            content = Value(known)
        return Field(_LABELS.get(name) or words(name) or "Extension", (content,) if content else ())

    def modifier(self, node: Any, depth: int) -> Field:
        whole = isinstance(node, dict) and not is_stand_in(node)
        if whole and (content := self.extension(node, depth).values):
            return Field(joined("Modifier", modifier_name(text(node, "url")), by=": "), content)
        return Field("Modifier", (Value(capfirst(described(node))),))

    def value(self, name: str, node: Any, depth: int) -> Value | None:
        if isinstance(node, bool):
            return Value("Yes" if node else "No")
        if isinstance(node, int | Decimal):
            return Value(str(node))
        if isinstance(node, str):
            if name == "language":
                return Value(meaning("urn:ietf:bcp:47", node) or node)
            return Value(words(node) if name in _CODED else parse(node).full or node) if node else None
        if not isinstance(node, dict) or is_attachment(node):
            return None
        if name in ("identifier", "masterIdentifier"):
            # An identifier of no stated kind is a sending system's key, which tells a reader nothing.
            label = concept(node, "type")
            return Value(text(node, "value"), label) if label and text(node, "value") else None
        if text(node, "reference") or node.keys() == {"display"}:
            return self.reference(node)
        if name == "class" and (setting := layouts.setting({name: node})) and "code" in node:
            return Value(setting)
        if known := _datatype(name, node):
            return known
        if depth >= MAX_DEPTH:
            return Value(aside="Nested too deeply to show here")
        fields = self.fields(node, depth + 1)
        if len(fields) == 1 and len(fields[0].values) == 1 and fields[0].label in ("Value", "Text", words(name)):
            return fields[0].values[0]
        return Value(fields=fields) if fields else None

    def reference(self, node: dict[str, Any]) -> Value:
        target, name = self.chart.resolve(node, self.resource), self.chart.name(node, self.resource)
        if target is None:
            return Value(name) if name else Value(aside="Not available here")
        entry = self.chart.entry(target)
        contained = text(node, "reference").startswith("#")
        title = name if name and text(node, "display") else entry.title
        aside = joined(entry.when.day, entry.void, *(() if title == name else map(capfirst, entry.cautions)))
        return Value(title or kind(text(target, "resourceType")), aside, "" if contained else path(target))


def _keys(node: Any) -> list[str]:
    return [key for one in elements(node, "") for key in one]


def _datatype(name: str, node: dict[str, Any]) -> Value | None:
    """A datatype in a line, but only if that line loses none of its fields."""
    keys = node.keys() - {"id"}
    shown = ""
    if keys <= {"coding", "text"} or keys <= {"system", "version", "code", "display", "userSelected"}:
        codings = values(node, "coding") or [node]
        wording, known = (
            wording_of(node, name),
            ((system_name(text(one, "system")), text(one, "code")) for one in codings),
        )
        named = (f"{system} {code}" for system, code in known if system and not wording.endswith(f" code {code}"))
        return Value(wording, joined(*named)) if wording else None
    if keys == {"value", "currency"}:
        shown = str(money(node) or "")
    elif name == "timing" and keys == {"repeat"} and doses.REPEAT_FIELDS.issuperset(_keys(node["repeat"])):
        shown = capfirst(doses.schedule(node))
    elif name in _AMOUNTS and keys <= {"value", "comparator", "unit", "system", "code", "low", "high"}:
        shown = doses.amount(node)
    elif name == "telecom":
        return Value(text(node, "value"), joined(*map(words, (text(node, "system"), text(node, "use")))))
    elif keys <= {"value", "comparator", "unit", "system", "code"}:
        shown = quantity(node)
    elif keys <= {"start", "end"}:
        began, ended = parse(text(node, "start")), parse(text(node, "end"))
        start, end = began.full, ended.time if began.day == ended.day and ended.time else ended.full
        shown = f"{start} to {end}" if start and end else f"From {start}" if start else end and f"Until {end}"
    elif keys <= {"low", "high"}:
        shown = span(node)
    elif keys <= {"numerator", "denominator"}:
        shown = ratio(node)
    elif keys & {"family", "given"}:
        whole = " ".join([*texts(node, "prefix"), human_name(node), *texts(node, "suffix")])
        return Value(whole, words(text(node, "use")))
    elif keys & {"line", "city", "postalCode"}:
        return Value(address(node), words(text(node, "use")))
    return Value(shown) if shown else None
