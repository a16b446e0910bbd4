"""The report as one HTML file, which loads nothing and runs nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from html import escape

from wardkey.verifier.report import FindingList, Report, printable

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Wardkey verification report</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #17232e; max-width: 58rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.6rem } h2 { font-size: 1.15rem; margin-top: 2rem }
.verdict { font-size: 1.15rem; font-weight: 600; padding: 1rem; border-left: .4rem solid }
.ok { color: #0b5a34; background: #e7f5ed } .failed { color: #8f1616; background: #fdecec }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .35rem .75rem .35rem 0; border-bottom: 1px solid #d5dce2 }
tr { break-inside: avoid } td, pre, p { overflow-wrap: anywhere }
pre { white-space: pre-wrap; background: #f2f5f7; padding: .75rem; font-size: .85rem }
</style>
<main>
<h1>Wardkey verification report</h1>"""


def page(report: Report, name: str, checked: str) -> str:
    return "\n".join([_HEAD, *_body(report, name, checked), "</main>", "</html>", ""])


def _body(report: Report, name: str, checked: str) -> Iterator[str]:
    yield f'<p class="verdict {"ok" if report.ok else "failed"}">{escape(report.verdict())}</p>'
    counts = f" Events read: {report.events:,}. Decided again: {report.replayed:,}." if report.events else ""
    yield _list([f"{printable(name)} was checked at {checked}.{counts}", *report.facts()])
    yield from _findings("Problems", report.problems)
    yield from _findings("Worth a look", report.notices)
    if report.statement:
        yield f"<h2>The statement</h2><pre>{escape(report.statement['body'])}</pre>"
    if report.not_proved:
        yield f"<h2>What is not proved</h2>{_list(report.not_proved)}"
    if report.tallies:
        yield "<h2>What the events say</h2>"
        yield _table(["Role", "Act", "Permitted", "Refused"], _tallies(report))
    if report.key:
        yield f"<h2>The key that was trusted</h2><pre>{escape(report.key)}</pre>"
    if report.checkpoint:
        yield f"<h2>The file's checkpoint</h2><pre>{escape(report.checkpoint)}</pre>"


def _findings(title: str, findings: FindingList) -> Iterator[str]:
    if findings:
        yield f"<h2>{title}</h2>"
        yield _table(["Place", "What was found"], ([one.place or "the file", one.message] for one in findings.listed))
    if more := len(findings) - len(findings.listed):
        yield f"<p>{more:,} more are not listed.</p>"


def _tallies(report: Report) -> Iterator[list[str]]:
    counts = Counter(report.tallies)
    for role, act in sorted({(role, act) for role, act, _ in counts}):
        outcomes = (f"{counts[role, act, outcome]:,}" for outcome in ("permit", "deny"))
        yield [printable(role, 40) or "no account", printable(act, 40), *outcomes]


def _list(items: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(item)}</li>" for item in items) + "</ul>"


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(f'<th scope="col">{one}</th>' for one in heads)
    body = "\n".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table>"
