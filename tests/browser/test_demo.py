"""The demo as a visitor meets it: every page of every user's menu, and the steps of the tour that are new to it."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import Site
from tests.installation import wait_for
from tests.wardkey.demo.running import demo_runner, in_its_home, printed_sign_ins

# These pages ask or tell one thing, and list nothing.
NO_LIST = {"Emergency", "My proxy number"}


@pytest.fixture(scope="module")
def site(chromium, tmp_path_factory):
    runner = demo_runner(tmp_path_factory.mktemp("demo") / "home")
    with runner.serve("demo", "--patients", "16") as url:
        yield Site(url, runner, {}, printed_sign_ins(runner))


def open_sessions(users):
    from django.conf import settings

    from tests.hospital import signed_in

    name = settings.SESSION_COOKIE_NAME
    return {user: {"name": name, "value": signed_in(user).cookies[name].value} for user in users}


@pytest.fixture(scope="module")
def sessions(site):
    """All but the doctor, who signs in with the printed password. Checking it for each would take seconds."""
    cookies = in_its_home(site.installation).call(open_sessions, sorted(site.accounts.keys() - {"doctor"}))
    return {user: [cookie | {"url": site.url}] for user, cookie in cookies.items()}


def test_no_page_in_any_users_menu_is_empty(site, page_of, sessions):
    page, folder, empty = page_of("doctor", site.accounts["doctor"][0]), os.environ.get("WARDKEY_SCREENSHOTS"), []
    menu = page.locator("nav[aria-label=Main] a")
    for user in site.accounts:
        page.context.add_cookies(sessions[user])
        page.goto("/")
        links = menu.evaluate_all("links => links.map(one => [one.firstChild.textContent.trim(), one.href])")
        assert links, user
        for label, url in links:
            assert url == page.url or page.goto(url).ok, (user, label)
            if folder:
                page.screenshot(path=Path(folder) / f"demo-{user}-{label}.png")
            if label not in NO_LIST and not page.locator("#content :is(tbody tr, li)").count():
                empty.append(f"{user}: {label}")
    assert empty == []


@pytest.mark.parametrize("user", ["nurse", "records"])
def test_a_short_menu_shows_all_of_its_items_in_one_row_on_a_small_laptop(page_of, user):
    page = page_of(user)
    for width in (1360, 1200, 1024):
        page.set_viewport_size({"width": width, "height": 800})
        page.reload()
        links = page.locator("nav[aria-label=Main] a").all()
        assert all(link.is_visible() for link in links), width
        assert len({link.bounding_box()["y"] for link in links}) == 1, width


def test_a_doctor_launches_the_app_and_the_patient_sees_that_it_looked(site, page_of, check):
    doctor = page_of("doctor", site.accounts["doctor"][0])
    doctor.get_by_role("navigation", name="Main").get_by_role("link", name="Patients").click()
    doctor.get_by_role("link", name="Elena Márquez").click()
    doctor.get_by_role("navigation", name="Chart").get_by_role("link", name="Apps").click()
    with doctor.context.expect_page() as opened:
        doctor.get_by_role("button", name="Pressure Diary").click()
    app = opened.value

    expect(app.get_by_role("heading", level=1)).to_have_text("Elena Márquez")
    expect(app.get_by_role("cell", name="142/88")).to_be_visible()
    expect(app.get_by_role("listitem").filter(has_text="Metformin").first).to_be_visible()
    assert not app.url.startswith(site.url)
    check(app, "demo-app")

    patient = page_of("patient")
    patient.get_by_role("navigation", name="Main").get_by_role("link", name="My privacy").click()
    patient.get_by_role("link", name="Who looked").click()
    expect(patient.get_by_text("Pressure Diary").first).to_be_visible()


def test_medical_records_has_notes_to_review(page_of):
    page = page_of("records")
    page.get_by_role("link", name="Elena Márquez").click()
    page.get_by_role("link", name="Begin").click()
    expect(page.get_by_role("button", name="Confirm").first).to_be_visible()


def test_the_witness_cosigns_with_no_set_up(site, page_of):
    page = page_of("verifier")
    cosigned = page.locator("#content").get_by_text("Cosigned by a witness").locator("..")
    wait_for(lambda: page.reload() and any(digit in cosigned.inner_text() for digit in "123456789"))
