"""An app's token with batches, patches, conditional writes, operations, files, exports and a merged chart."""

import base64

import pytest

from ehr.disclosure.exports.models import Export, Order
from ehr.disclosure.exports.orders import order_export
from ehr.fhir.codec import encode
from ehr.gate.merges import merging
from ehr.smart import tokens as stored_tokens
from policies import ledger
from policies.actors import Actor, operator
from tests import ward
from tests.apps import App, Browser, api_of
from tests.marks import REFERENCE
from tests.ward import admit, condition, events, note, ref, resource, user
from tests.wardkey.api.calling import Api, issue
from tests.wardkey.api.exporting import exported
from tests.wardkey.api.smart.test_app_scopes import ALL, LAB, result
from tests.wardkey.verifier import logs

pytestmark = pytest.mark.django_db
WRITES_LAB = LAB.replace(".rs", ".cruds")
AMEND = [{"op": "replace", "path": "/status", "value": "amended"}]


def patch(api, path, operations=AMEND):
    return api.ask("PATCH", path, operations, "application/json-patch+json")


def batch(api, *requests):
    """Each request is a path to read, or a method, a path and a resource. Returns the entries of the answer."""
    full = (("GET", one, None) if type(one) is str else one for one in requests)
    entries = [{"request": {"method": method, "url": url}, "resource": sent} for method, url, sent in full]
    return api.post("", {"resourceType": "Bundle", "type": "batch", "entry": entries}).body["entry"]


def statuses(entries):
    return [int(one["response"]["status"][:3]) for one in entries]


def numbered(key, category, **more):
    return result(key, category, identifier=[{"system": "urn:lab", "value": key}], **more)


def panel():
    return result("panel", "laboratory", contained=[result("b", "vital-signs")], hasMember=[ref("#b")])


def contained(doctor, chart):
    return [
        one["category"][0]["coding"][0]["code"] for one in Api(doctor).read("Observation", chart["panel"])["contained"]
    ]


def test_no_way_of_reading_gives_what_is_unticked_or_filtered_out():
    file = resource("Binary", "file", **ward.attachment("Secret."))
    letter = note("letter", type=ward.HIV, content=[{"attachment": {"url": "Binary/file"}}])
    shown = result("sodium", "laboratory", hasMember=[ref("Observation/weight")], focus=[ref("Condition/hiv")])
    hidden = result("weight", "vital-signs", valueQuantity={"value": 4711.25}), condition("hiv", ward.HIV)
    chart = admit(shown, *hidden, letter, file)
    choice = ward.consent(chart, "deny", user("nurse"), categories=("HIV",))
    others = ["Patient", "Condition", "DocumentReference", "Binary", "Consent", "AuditEvent", "Provenance"]
    api = api_of(
        App().connect(user("patient", chart), " ".join([f"patient/{LAB}", *(f"patient/{one}.rs" for one in others)]))
    )
    found = [
        "Observation?_include=Observation:has-member&_include=Observation:focus",
        "Observation?_elements=value,code",
        "Patient?_revinclude=Observation:patient&_revinclude=Condition:patient&_revinclude=Consent:patient",
        f"Observation/$lastn?patient={chart.id}&category=vital-signs,laboratory&max=9",
        f"Patient/{chart.id}/$summary",
        f"Patient/{chart.id}/$everything",
        f"DocumentReference/$docref?patient={chart.id}&type=86406008",
        "Consent",
    ]
    refused = [f"Observation/{chart['weight']}{rest}" for rest in ("", "/_history", "/_history/1", "?_elements=value")]
    refused += [f"Binary/{chart['file']}", f"Consent/{choice}", "AuditEvent"]
    answers, entries = [api.get(path) for path in found + refused], batch(api, *found, *refused)
    assert [one.status_code for one in answers] == statuses(entries) == [200] * len(found) + [404] * len(refused)
    # A disclosure reference is random capitals, which can spell HIV.
    said = REFERENCE.sub("", "".join(one.text for one in answers) + encode(entries).decode())
    assert not [word for word in ("4711.25", "HIV", "immunodeficiency", '"resourceType":"Consent"') if word in said]
    assert api.get(f"Binary/{chart['file']}", Accept="text/plain").status_code == 404
    assert api.get(f"$export-content/Binary/{chart['file']}").status_code == 404
    assert logs.check(logs.exported()).ok


def test_no_way_of_writing_reaches_what_is_filtered_out_or_another_chart():
    chart, other = (admit(numbered("sodium", "laboratory"), numbered("weight", "vital-signs")) for _ in "ab")
    doctor = user("doctor", chart, other)
    api = api_of(App().connect(doctor, f"patient/{WRITES_LAB}", chart=chart))
    as_binary = {"resourceType": "Binary", "contentType": "application/json-patch+json"}
    as_binary["data"] = base64.b64encode(encode(AMEND)).decode()
    for owner, key in ((chart, "weight"), (other, "sodium")):
        path, matching = f"Observation/{owner[key]}", f"Observation?patient={owner.id}&identifier={key}"
        assert [patch(api, one).status_code for one in (path, matching)] == [404, 404]
        assert statuses(batch(api, ("PATCH", path, as_binary), ("DELETE", path, None))) == [404, 404]
        api.ask("DELETE", matching)
        assert Api(doctor).read("Observation", owner[key])["meta"]["versionId"] == "1"
    own = f"Observation/{chart['sodium']}"
    assert patch(api, own, [AMEND[0] | {"path": "/category/0/coding/0/code"}]).status_code == 404
    moved = api.get(own).body | {"subject": ref(f"Patient/{other.id}")}
    assert api.ask("PUT", f"Observation?_id={moved['id']}&patient={chart.id}", moved).status_code == 404
    deletion = "DELETE", f"Observation?patient={chart.id}&identifier=sodium", None
    assert statuses(batch(api, ("PATCH", own, as_binary), deletion)) == [200, 204]
    assert logs.check(logs.exported()).ok


def test_validate_tells_nothing_of_a_record_that_is_filtered_out():
    chart = admit(result("sodium", "laboratory"), result("weight", "vital-signs"))
    doctor = user("doctor", chart)
    api, copy = (
        api_of(App().connect(doctor, f"patient/{WRITES_LAB}", chart=chart)),
        Api(doctor).read("Observation", chart["sodium"]),
    )

    def verdict(id_, mode, sent=copy, **headers):
        return api.post(f"Observation/{id_}/$validate?mode={mode}", sent | {"id": id_}, **headers).body["issue"][0]

    for mode, headers in (("delete", {}), ("update", {}), ("update", {"If_Match": 'W/"2"'})):
        assert verdict(chart["weight"], mode, **headers) == verdict(f"{chart.id}-{'0' * 16}", mode, **headers)
    assert api.put(copy | {"id": chart["weight"], "status": 7}).status_code == 404
    outside = copy | {"category": result("", "vital-signs")["category"]}
    for mode in ("create", "update"):
        assert [verdict(chart["sodium"], mode, one)["severity"] for one in (copy, outside)] == ["information", "error"]


@pytest.mark.parametrize(
    "scopes",
    [
        f"user/{WRITES_LAB}",
        f"user/{LAB.replace('.rs', '.us')}",
        f"patient/*.rs user/{WRITES_LAB}",
        "patient/*.rs user/Observation.us",
    ],
)
def test_a_save_keeps_the_contained_records_that_the_token_does_not_get_in_that_chart(scopes):
    chart, in_context = admit(panel()), admit()
    doctor = user("doctor", chart, in_context)
    api = api_of(App().connect(doctor, f"launch/patient {scopes}", chart=in_context))
    [copy] = api.found(f"Observation?patient={chart.id}")
    assert ("contained" in copy, api.put(copy | {"status": "corrected"}).status_code) == (False, 200)
    assert contained(doctor, chart) == ["vital-signs"]


def test_a_patch_keeps_a_filtered_contained_record_and_cannot_take_its_id():
    chart = admit(panel())
    doctor, path = user("doctor", chart), f"Observation/{chart['panel']}"
    api = api_of(App().connect(doctor, f"patient/{WRITES_LAB}", chart=chart))
    assert patch(api, path).status_code == 200
    copy = api.get(path).body
    clash = api.put(copy | {"contained": [result("b", "laboratory", subject=copy["subject"])]})
    assert "another id" in issue(clash, 422)["diagnostics"]
    assert contained(doctor, chart) == ["vital-signs"]


def test_taking_a_contained_id_is_answered_alike_whether_or_not_a_filtered_record_has_it():
    inner = result("b", "vital-signs")
    chart = admit(
        result("panel", "laboratory", contained=[inner]), result("plain", "laboratory"),
        result("cited", "laboratory", contained=[inner], hasMember=[ref("#b")]),
        result("dangling", "laboratory", hasMember=[ref("#b")]),
    )  # fmt: skip
    doctor = user("doctor", chart)
    api = api_of(App().connect(doctor, f"patient/{WRITES_LAB}", chart=chart))

    def status(key):
        copy = api.read("Observation", chart[key])
        return api.put(copy | {"contained": [result("b", "laboratory", subject=copy["subject"])]}).status_code

    assert [status(key) for key in ("panel", "plain", "cited", "dangling")] == [200, 200, 422, 422]
    assert sorted(contained(doctor, chart)) == ["laboratory", "vital-signs"]


def test_an_app_has_no_part_in_its_users_own_export():
    chart = admit(result("weight", "vital-signs"))
    doctor = user("doctor", chart)
    manifest = exported(Api(doctor))
    api, file = api_of(App().connect(doctor, f"patient/*.rs user/{LAB}", chart=chart)), manifest["output"][0]["url"]
    status = file.rpartition("/")[0]
    asked = ("GET", file), ("GET", status), ("GET", status.replace("-status", "-transfer")), ("DELETE", status)
    for method, url in asked:
        assert api.client.generic(method, url).status_code == 403
    assert Api(doctor).get(status).status_code == 200


def test_no_export_is_ordered_for_an_app_or_under_a_filter():
    doctor, order = user("doctor", admit()), Order(request="", types=("Observation",), readable=("Observation",))
    through_app = stored_tokens.bearer_of(App().connect(doctor, "user/*.rs")["access_token"])
    filtered = Actor(doctor.id, "", scopes={"Observation": "rs"}, filters={("Observation", "r"): ("status=final",)})
    for actor in (through_app, filtered):
        with pytest.raises(ledger.Refused, match="bulk export"):
            order_export(actor, order)
        assert (events("org")[-1].act, events("org")[-1].outcome) == ("export", "deny")
    assert not Export.objects.exists()


@pytest.mark.parametrize("role", ["doctor", "privacy-officer"])
def test_a_patient_scope_gives_no_event_of_another_chart(role):
    chart, other = admit(), admit()
    actor = user(role, chart, other)
    Api(actor).get(f"Patient/{other.id}")
    api = api_of(App().connect(actor, "patient/*.rs", chart=chart))
    for path in ("AuditEvent", f"AuditEvent?patient={other.id}"):
        assert api.get(path).status_code in (403, 404)


def test_a_merge_widens_no_apps_access_and_the_patient_can_still_cut_it_off():
    retired, survivor = (
        admit(condition("asthma"), condition("hiv", ward.HIV)),
        admit(condition("psy", ward.SENSITIVE["PSY"])),
    )
    app, left, kept = App(), user("patient", retired), user("patient", survivor)
    of_retired, of_survivor = api_of(app.connect(left, categories=ALL)), api_of(App().connect(kept))
    assert (len(of_retired.found("Condition")), of_survivor.found("Condition")) == (2, [])
    merging.merge(operator(), retired.id, survivor.id, act=merging.BY_A_SOURCE, details={"source": "a feed"})
    assert [one["code"] for one in of_survivor.found("Condition")] == [ward.ASTHMA]
    assert of_retired.found("Condition") == of_retired.found(f"Condition?patient={survivor.id}") == []
    assert of_retired.read("Patient", retired.id)["link"][0]["type"] == "replaced-by"
    assert of_survivor.get(f"Condition/{retired['hiv']}/_history").status_code == 404
    assert app.name in Browser(left).get("/my-apps/").text
    Browser(left).post("/my-apps/cut-off/", {"app": app.id, "account": left.id, "patient": retired.id})
    assert of_retired.get("Patient").status_code == 401
    assert logs.check(logs.exported()).ok
