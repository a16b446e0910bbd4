"""The pages on which an officer adds and removes value sets, and classifies unknown codes."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from ehr import gate
from ehr.metadata.labels import ValueSetError
from ehr.metadata.labels.marks import CATEGORY_NAMES
from ehr.models.value_sets import Classification, ClassifiedCode
from ehr.oversight import classifying, relabelling, vocabulary
from policies.actors import Actor
from policies.models import Account
from wardkey.portal.labels.forms import CODES_ON_A_PAGE, UnknownCodeForms, ValueSetForm
from wardkey.portal.policy.editor import PolicyEditor
from wardkey.portal.posting import done, posted
from wardkey.portal.present.dates import moment
from wardkey.web.access import page

_SYSTEMS = {
    "": "None given", "snomed": "SNOMED CT", "loinc": "LOINC", "rxnorm": "RxNorm", "ndc": "NDC", "atc": "ATC",
    "hcpcs": "HCPCS or CPT", "icd9": "ICD-9", "icd10": "ICD-10", "icd11": "ICD-11", "icd9pcs": "ICD-9 procedures",
    "icd10pcs": "ICD-10-PCS",
}  # fmt: skip


@page
def value_sets(request: HttpRequest, actor: Actor) -> HttpResponse:
    editor = PolicyEditor(request, actor)
    if "resume" in request.POST:
        relabelling.resume(by=actor)
        return redirect("value-sets")
    if "remove" in request.POST:
        return _remove(request, actor, request.POST["remove"])
    form = ValueSetForm(posted(request), request.FILES or None)
    if form.is_valid():
        given = form.cleaned_data
        try:
            document = given["file"].read(vocabulary.LARGEST_FILE + 1)
            vocabulary.add_value_set(by=actor, document=document, category=given["category"], screen=given["screen"])
        except ValueSetError as error:
            form.add_error("file", str(error))
        else:
            return done(request, "The value set has been added.", "value-sets")
    added, drugs, _ = vocabulary.additions(by=actor)
    accounts = Account.objects.in_bulk({one.added_by for one in added})
    rows = [(one, CATEGORY_NAMES[one.category], moment(one.added), accounts.get(one.added_by)) for one in added]
    removing = next((one for one in added if str(one.id) == request.GET.get("remove")), None)
    context = {"form": form, "rows": rows, "drugs": drugs, "removing": removing, "work": relabelling.unfinished()}
    return editor.render("labels/value_sets.html", "Labels", context | {"part": "value-sets"})


def _remove(request: HttpRequest, actor: Actor, number: str) -> HttpResponse:
    try:
        vocabulary.remove_value_set(by=actor, number=int(number) if number.isdecimal() and len(number) < 10 else 0)
    except ValueSetError as error:
        messages.error(request, str(error))
        return redirect("value-sets")
    return done(request, "The value set has been removed.", "value-sets")


@page
def unknown_codes(request: HttpRequest, actor: Actor) -> HttpResponse:
    editor = PolicyEditor(request, actor)
    if request.method == "POST":
        try:
            return done(request, _classify(request, actor), "unknown-codes")
        except ValueSetError as error:
            messages.error(request, str(error))
            return redirect("unknown-codes")
    found = gate.read(actor, gate.UnknownCodes())
    shown = Paginator(found.codes, CODES_ON_A_PAGE).get_page(request.GET.get("page"))
    forms = UnknownCodeForms(initial=[one._asdict() for one in shown])
    rows = [(form, one, _SYSTEMS.get(one.system, one.system)) for form, one in zip(forms, shown, strict=True)]
    context = {"page": shown, "forms": forms, "rows": rows, "sampled": found.sampled, "classified": _lately(actor)}
    return editor.render(
        "labels/unknown_codes.html", "Labels", context | {"work": relabelling.unfinished(), "part": "unknown-codes"}
    )


def _classify(request: HttpRequest, actor: Actor) -> str:
    """Returns the news. Raises `ValueSetError`."""
    if key := request.POST.get("forget"):
        if not (key.isalnum() and (row := Classification.objects.filter(id=key).first())):
            raise ValueSetError("That has been undone already.")
        vocabulary.classify(by=actor, forget=[row.code])
        return "The code is unknown again."
    forms = UnknownCodeForms(request.POST)
    answers = [one for one in forms.cleaned_data if one.get("category")] if forms.is_valid() else []
    if not answers:
        raise ValueSetError("Nothing was saved. Say what at least one of the codes is.")
    codes = [ClassifiedCode(one["system"], one["code"], classifying.categories_in(one["category"])) for one in answers]
    vocabulary.classify(by=actor, codes=codes)
    return f"You have classified {len(codes)} code{'s' * (len(codes) != 1)}."


def _lately(actor: Actor) -> list[dict[str, object]]:
    rows = [(row, row.code) for row in vocabulary.additions(by=actor).classified[:CODES_ON_A_PAGE]]
    accounts = Account.objects.in_bulk({row.added_by for row, _ in rows})
    return [
        {
            "id": row.id,
            "code": code.code,
            "system": _SYSTEMS.get(code.system, code.system),
            "answer": ", ".join(CATEGORY_NAMES[one] for one in code.categories) or "harmless",
            "by": accounts.get(row.added_by),
            "added": moment(row.added),
        }
        for row, code in rows
    ]
