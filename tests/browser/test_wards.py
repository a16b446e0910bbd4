"""A patient is admitted, nursed, transferred and discharged, and nobody types a tie."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.browser.officer import open_duty
from tests.browser.picking import pick
from tests.browser.test_daily_work import fill, follow, press, shows
from tests.hospital import PASSWORD

NAME, WEST, EAST = "Torvald Ekeberg", "Ward 4 West", "Ward 5 East"


def open_the_wards():
    from policies import clock
    from policies.actors import operator
    from policies.wards.wards import name_ward
    from tests import stays, ward

    name_ward(by=operator(), code="4W", name=WEST)
    chart = ward.admit(ward.allergy("allergy"), given="Torvald", family="Ekeberg", ssn="999-00-1616")
    stays.member("4W", username="west-nurse", name="Wanjiru Kamau", password=PASSWORD)
    stays.member("4W", username="west-sister", name="Sunniva Berg")
    ward.user("laboratory", username="west-lab", password=PASSWORD)
    ward.user("patient", chart, username="torvald", password=PASSWORD)
    locum, now = ward.user("doctor", username="west-locum", name="Leopold Okoro"), clock.now
    clock.now = lambda: now() - 100 * stays.DAY
    ward.relate(by=operator(), account=ward.account_of(locum), patients=[ward.admit(family="Longgone").id])
    return chart.id


def test_access_follows_the_ward_and_the_shift(site, page_of, check, tmp_path):
    chart, today = f"/patients/{site.installation.call(open_the_wards)}/", datetime.now(UTC).date()
    admin = page_of("admin")
    follow(admin, "Wards")
    fill(admin, {"Code": "5E", "Name (optional)": EAST})
    press(admin, "Save")
    check(admin, "wards-admin")

    desk = page_of("reception")
    desk.goto(f"{chart}desk/")
    follow(desk, "Admit to a ward")
    desk.get_by_role("combobox", name="Ward").select_option(label=WEST)
    pick(desk, "Attending doctor", "Leopold Okoro")
    check(desk, "admit")
    press(desk, "Admit")
    shows(desk, f"admitted to {WEST}")
    check(desk, "desk-stay")

    nurse = page_of("west-nurse")
    expect(nurse.get_by_role("heading", name=WEST)).to_be_visible()
    check(nurse, "my-ward")
    follow(nurse, NAME)
    follow(nurse, "Add to the chart")
    follow(nurse, "Order a test")
    nurse.get_by_label("Laboratory").check()
    fill(nurse, {"Test or study": "Potassium"})
    press(nurse, "Save")
    in_the_laboratory(page_of("west-lab"), check)

    patient = page_of("torvald")
    patient.goto(f"{chart}privacy/")
    shows(patient, WEST, "Nurses on duty, while you are there", "Leopold Okoro", "Laboratory staff")
    check(patient, "privacy-on-a-ward")
    follow(patient, "Who looked")
    shows(patient, f"{WEST}, while you were there")
    check(patient, "log-on-a-ward")

    plan_shifts(desk, check, today + timedelta(2), tmp_path)
    follow(nurse, "My ward")
    shows(nurse, "You are not on shift", "19:00", but_not=[NAME])
    check(nurse, "off-shift")
    at_the_officer(page_of("privacy-officer"), chart, check, today)

    desk.goto(f"{chart}desk/")
    follow(desk, "Still here")
    check(desk, "confirm-stay")
    press(desk, "The patient is still here")
    shows(desk, "The stay is confirmed")
    check(desk, "stay-confirmed")
    follow(desk, "Transfer")
    desk.get_by_role("combobox", name="Ward").select_option(label=EAST)
    press(desk, "Transfer")
    follow(desk, "Discharge")
    check(desk, "discharge")
    press(desk, "End the stay")
    shows(desk, "Not on a ward")
    follow(desk, "Wards")
    follow(desk, EAST)
    shows(desk, NAME, "Left at")
    check(desk, "ward-at-the-desk")


def in_the_laboratory(page, check):
    follow(page, NAME)
    shows(page, but_not=["penicillin"])
    check(page, "laboratory-chart")
    follow(page, "Add to the chart")
    shows(page, but_not=["Record a diagnosis"])
    follow(page, "Record a result")
    fill(page, {"Test": "Serum rhubarb", "Result": "Normal"})
    press(page, "Save")
    shows(page, "It is saved", "Potassium")
    check(page, "laboratory-orders")
    press(page, "Mark as completed")
    shows(page, "The order is completed", but_not=["Open orders"])


def plan_shifts(desk, check, day, folder):
    follow(desk, "Wards")
    check(desk, "wards")
    follow(desk, f"Rota of {WEST}")
    follow(desk, "Add a shift")
    pick(desk, "Who works it", "Wanjiru Kamau")
    fill(desk, {"Day on which it starts": str(day), "From": "19:00", "Until": "07:00"})
    check(desk, "add-shift")
    press(desk, "Save")
    shows(desk, "19:00 to 07:00 on")
    check(desk, "rota")
    follow(desk, "Wards")
    follow(desk, "Upload a rota")
    (file := folder / "rota.csv").write_text(
        f"user,ward,start,end\nwest-locum,4W,{day} 08:00,17:00\nnobody,4W,{day} 08:00,17:00"
    )
    desk.get_by_label("Rota", exact=True).set_input_files(file)
    press(desk, "Upload")
    shows(desk, "1 created", "Line 3: there is no user")
    check(desk, "upload-rota")
    follow(desk, "Wards")
    follow(desk, "Cover")
    pick(desk, "Who is away", "Sunniva Berg")
    pick(desk, "Who covers", "Leopold Okoro")
    fill(desk, {"First day": str(day), "Last day": str(day)})
    press(desk, "Arrange cover")
    shows(desk, "Leopold Okoro for Sunniva Berg")
    check(desk, "cover")
    desk.get_by_role("button", name="End now").click()
    shows(desk, "Nobody is covering")


def at_the_officer(page, chart, check, day):
    page.goto(chart)
    follow(page, "Explain access")
    pick(page, "Person", "Wanjiru Kamau")
    press(page, "Explain")
    shows(page, f"the stay on {WEST}", "they are off duty")
    check(page, "explain-stay")
    follow(page, "Who could see it on a past day or night?")
    fill(page, {"Day": str(day), "From": "00:00", "Until": "00:00"})
    press(page, "Show who could")
    shows(page, "Who could see this chart from")
    check(page, "that-night")
    open_duty(page, "Access review")
    page.get_by_role("checkbox", name="Leopold Okoro").check()
    check(page, "access-review")
    press(page, "End the ticked ties")
    shows(page, "1 tie has ended")
