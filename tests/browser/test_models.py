"""A researcher sends a plan, an officer judges it and a model, and a doctor runs that model on a chart."""

from playwright.sync_api import expect

from mlops.learning.evaluation import examine
from tests.browser.officer import open_duty
from tests.mlops import runs, stays


def shelve():
    runs.shelved("medical-costs", "charges", approve=False)
    for target in ("died", "cost"):
        run = stays.trained(stays.stays(3000), target)
        dearer = stays.stays(300, 1)
        dearer["cost"] *= 2
        findings = examine(run.model, run.state.threshold, dearer[:200], dearer[200:], baselines=False)
        runs.shelve(target, "medical-costs", run.model, run.state.score, run.state.curve, findings=findings)


def test_a_plan_is_sent_and_declined_and_an_approved_model_reaches_a_chart(site, page_of, check):
    site.installation.call(shelve)
    researcher = page_of("researcher")
    researcher.goto("/models/train/?dataset=medical-costs")
    researcher.get_by_label("What it predicts").select_option("charges")
    researcher.get_by_label("Age", exact=True).check()
    check(researcher, "models-plan")
    researcher.get_by_label("Rounds").press("Enter")
    researcher.wait_for_url("**/models/runs/*/")

    officer = page_of("privacy-officer")
    officer.goto(researcher.url)
    expect(officer.get_by_role("button", name="Approve the plan")).to_be_visible(timeout=60_000)
    check(officer, "models-run")
    officer.get_by_role("button", name="Decline").click()
    open_duty(officer, "Trained models")
    for name in ("died", "cost"):
        officer.get_by_role("link", name=f"{name}, version 1", exact=True).click()
        expect(officer.get_by_role("heading", name="sodium", exact=True)).to_be_visible()
        expect(officer.get_by_text("The model is biased")).to_have_count(int(name == "cost"))
        check(officer, f"models-shapes-{name}")
        officer.go_back()
    officer.get_by_role("link", name="screen, version 1").click()
    officer.get_by_role("button", name="Approve for use on charts").click()
    expect(officer.get_by_role("button", name="Withdraw")).to_be_visible()
    check(officer, "models-card")

    doctor = page_of("doctor")
    doctor.goto(f"/patients/{site.patients['showcase']}/risk/")
    doctor.get_by_role("link", name="Charges in the year").click()
    expect(doctor.get_by_text("Not shown to your role")).to_be_visible()
    check(doctor, "models-inputs")
    doctor.get_by_role("button", name="Run and save").click()
    expect(doctor.get_by_text("Decision support, not a diagnosis.")).to_be_visible()
