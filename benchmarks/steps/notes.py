"""The note scanner's recall, false alarms and speed on public notes, for `python -m benchmarks labels`.

`note_labels.csv` is model-labelled, and gives each telling passage by its note's id and its offsets. A row with no
offsets marks a note as doubtful for that category: it counts as neither telling nor harmless.
"""

import csv
import hashlib
import json
import os
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from ehr.metadata.labels import CATEGORIES
from ehr.metadata.reviews import Passage, Proposal
from ehr.notes.scanner import loading
from ehr.notes.scanner.encoder import NoModel
from ehr.notes.scanner.proposals import propose

# In order of the SHA-256 of their ids: so many notes to tune on, and then so many that are held out.
PARTS = {"aci-bench": (24, 36), "primock57": (28, 29), "mts-dialog": (420, 420)}
SECTIONS = "mts-dialog"  # whose entries are single sections of a note, and would flatter the false alarms and the speed


class Note(NamedTuple):
    source: str
    text: str
    passages: list[Passage]
    categories: set[str]  # those of the passages, and the doubtful ones


def labelled(corpus: Path, *, held_out: bool) -> list[Note]:
    rows = defaultdict(list)
    with (Path(__file__).parents[1] / "inputs" / "note_labels.csv").open() as file:
        for row in csv.DictReader(file):
            rows[row["source"], row["id"]].append(row)
    notes = []
    for source, (tuning, held) in PARTS.items():
        entries = map(json.loads, (corpus / "notes" / f"{source}.jsonl").read_text("utf-8").splitlines())
        ordered = sorted(entries, key=lambda one: hashlib.sha256(one["id"].encode()).digest())
        for entry in ordered[tuning : tuning + held] if held_out else ordered[:tuning]:
            own = rows[source, entry["id"]]
            passages = [Passage(int(row["start"]), int(row["end"]), row["category"]) for row in own if row["start"]]
            notes.append(Note(source, entry["text"], passages, {row["category"] for row in own}))
    return notes


def _is_proposed(passage: Passage, proposal: Proposal) -> bool:
    """All of it, and in its own category."""
    own = (one for one in proposal.passages if one.category == passage.category)
    return passage.category in proposal.whole or any(
        one.start <= passage.start and passage.end <= one.end for one in own
    )


def _found(proposal: Proposal) -> frozenset[str]:
    return proposal.whole.union(one.category for one in proposal.passages)


def _share(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)} ({sum(outcomes) / len(outcomes):.1%})"


def _figures(notes: list[Note], *, with_model: bool) -> dict[str, str]:
    proposals, seconds = [], []
    for note in notes:
        scanner = loading.new_scanner() if with_model else None  # a new one remembers no sentence
        start = time.process_time()
        found = scanner(note.text) if scanner else propose(note.text, None)
        seconds.append(time.process_time() - start)
        proposals.append(found or Proposal(frozenset(CATEGORIES), ()))
    pairs = list(zip(notes, proposals, strict=True))
    whole = [(note, found) for note, found in pairs if note.source != SECTIONS]
    figures = {
        "Telling passages proposed (target 98%)": _share(
            [_is_proposed(p, found) for note, found in pairs for p in note.passages]
        ),
        "Telling notes called clear (target under 1%)": _share(
            [not _found(found) for note, found in pairs if note.passages]
        ),
        "Telling notes with any passage missed": _share(
            [not all(_is_proposed(one, found) for one in note.passages) for note, found in pairs if note.passages]
        ),
    }
    for category in CATEGORIES:
        clear = [category not in _found(found) for note, found in whole if category not in note.categories]
        figures[f"Whole notes harmless for {category} called clear of it (target 80%)"] = _share(clear)
    for name, some in (("Whole notes", whole), ("Notes and sections", pairs)):
        clear = [not _found(found) for note, found in some if not note.categories]
        figures[f"{name} harmless for all five called clear"] = _share(clear)
    long = [one for note, one in zip(notes, seconds, strict=True) if note.source == "aci-bench"]
    return figures | {"CPU for a visit note of ACI-Bench (target 150 ms)": f"{1000 * sum(long) / len(long):.0f} ms"}


def report(corpus: Path) -> None:
    """Needs Django's settings, for WARDKEY_NOTE_MODEL."""
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "wardkey.settings")
    try:
        held_out, tuning = labelled(corpus, held_out=True), labelled(corpus, held_out=False)
        columns = {
            "Held out": _figures(held_out, with_model=True),
            "Held out, without the encoder": _figures(held_out, with_model=False),
            "Tuned on": _figures(tuning, with_model=True),
        }
    except (FileNotFoundError, NoModel) as error:
        print(f"Notes are not measured: {error}")
        return
    print(f"| Notes | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name in columns["Held out"]:
        print(f"| {name} | {' | '.join(column[name] for column in columns.values())} |")
