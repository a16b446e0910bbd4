"""The manual's links and paths lead somewhere, and the README lists every page."""

import re

import pytest

from tests.installation import ROOT

MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]
PACKAGES = ("wardkey", "mlops", "ehr", "policies", "privacy", "audit", "benchmarks", "tests", "deploy", "templates")


def links_of(page):
    targets = (one.partition("#") for one in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()))
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in targets]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_and_path_exists(page):
    broken = [
        (path, anchor)
        for path, anchor in links_of(page)
        if not path.exists() or (anchor and anchor not in anchors_of(path))
    ]
    paths = re.findall(rf"`((?:{'|'.join(PACKAGES)})/[\w/.-]*(?:/|\.\w+))`", page.read_text())
    assert broken + [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    assert set(MANUAL) - {path for path, _ in links_of(ROOT / "README.md")} == set()


def test_every_page_that_the_code_names_exists():
    sources = (path for name in PACKAGES for path in (ROOT / name).rglob("*") if path.suffix in (".py", ".html"))
    named = {page for path in sources for page in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text())}
    assert named and {page for page in named if not (ROOT / page).exists()} == set()
