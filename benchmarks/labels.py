"""Recall and false alarms of the sensitivity labels, on code lists, names, exports and notes.

The exports and the notes are in the folder that WARDKEY_CORPUS names, and are left out without it.
"""

import argparse
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from benchmarks.harness import scratch
from benchmarks.inputs import icd_lists
from benchmarks.inputs.named_lists import categories_of, names_in
from benchmarks.steps import notes, visibility

PARTS = ("lists", "exports", "notes")


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / whole:.1%})" if whole else "none"


def _row(name: str, judged: Iterable[tuple[str, frozenset[str]]]) -> None:
    """Each item is the category that is expected, if any, and those that were found."""
    counts = Counter((bool(expected), expected in found if expected else bool(found)) for expected, found in judged)
    shares = (_share(counts[side, True], counts[side, True] + counts[side, False]) for side in (True, False))
    print(f"| {name} | {' | '.join(shares)} |")


def lists() -> None:
    print("| List | Sensitive, and given that category | Ordinary, and labelled |\n|---|---|---|")
    for name, system, diagnoses in (("ICD-10-CM", "icd10", icd_lists.icd10), ("ICD-9-CM", "icd9", icd_lists.icd9)):
        coded = [
            (one, categories_of("diagnosis", {"coding": [{"system": system, "code": one.code}]})) for one in diagnoses()
        ]
        _row(f"{name} codes alone (tuned on)", ((one.category, found) for one, found in coded))
        # Wardkey labels some codes on purpose that the grouper files elsewhere, such as a poisoning by intent.
        titled = (one for one, found in coded if one.held_out and (one.category or not found))
        _row(
            f"{name} titles alone", ((one.category, categories_of("diagnosis", {"text": one.title})) for one in titled)
        )
    names = list(names_in(Path(__file__).parent / "inputs" / "held_out_names.txt"))
    for role in dict.fromkeys(one.role for one in names):
        own = (one for one in names if one.role == role)
        _row(f"Model-labelled names: {role}", ((one.category, categories_of(role, {"text": one.text})) for one in own))


def exports(corpus: Path) -> None:
    print("| Files | Ordinary medicines shown | Ordinary results shown | Sensitive ones shown |\n|---|---|---|---|")
    with scratch.installation(scratch.WARDKEY) as environment:
        for name, counts in scratch.call(environment, _measure_exports, corpus).items():
            tags = ("medicines", "results", "sensitive")
            shares = (_share(counts[tag, True], counts[tag, True] + counts[tag, False]) for tag in tags)
            print(f"| {name} | {' | '.join(shares)} |")


def _measure_exports(corpus: Path) -> dict[str, Counter[tuple[str, bool]]]:
    from wardkey import installation

    installation.create("Benchmark Hospital")
    found: dict[str, Counter[tuple[str, bool]]] = {}
    for folder in visibility.FOLDERS:
        for copy in visibility.COPIES:
            name = f"{'Australian' if folder == 'au-core' else 'Synthea'}, {copy}"
            found[name] = found.get(name, Counter()) + visibility.measure(corpus, folder, copy)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks labels", description=__doc__)
    parser.add_argument("--only", choices=PARTS, help="one part")
    only, corpus = parser.parse_args().only, Path(os.environ.get("WARDKEY_CORPUS") or "no-corpus")
    for part in [only] if only else PARTS:
        if part == "lists":
            lists()
        elif not corpus.is_dir():
            print(f"The {part} are left out: WARDKEY_CORPUS names no folder.")
        elif part == "exports":
            exports(corpus)
        else:
            notes.report(corpus)
        print()


if __name__ == "__main__":
    main()
