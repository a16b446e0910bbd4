"""`wardkey labels`."""

from argparse import Namespace
from contextlib import closing
from functools import partial
from pathlib import Path

from django.core.management.base import CommandError, CommandParser

from ehr import gate
from ehr.jobs.kinds import JobFailed
from ehr.metadata.labels import CATEGORIES, ValueSetError
from ehr.models.value_sets import ClassifiedCode
from ehr.oversight import classifying, relabelling, vocabulary
from ehr.sheets.sheet import SheetError
from ehr.spreadsheets import csv_lines
from policies.actors import operator
from wardkey.cli import notes
from wardkey.cli.command import WardkeyCommand, subcommands
from wardkey.cli.progress import Progress


class Command(WardkeyCommand):
    help = "Change the codes by which records are labelled as sensitive, and relabel every chart."
    expected = (JobFailed, ValueSetError)

    def add_arguments(self, parser: CommandParser) -> None:
        add = subcommands(parser)
        notes.add_arguments(add("scan", self.scan))
        adding = add("add", self.add)
        adding.add_argument("file", metavar="FILE", type=Path)
        adding.add_argument("--category", required=True, type=str.upper, choices=CATEGORIES)
        adding.add_argument("--screen", action="store_true", help="routine screenings, whose label does not spread")
        add("remove", self.remove).add_argument("number", metavar="NUMBER", type=int)
        add("rxnorm", self.rxnorm).add_argument("release", metavar="RELEASE", type=Path)
        form = add("unknown", self.unknown).add_mutually_exclusive_group()
        form.add_argument("--json", action="store_true")
        form.add_argument("--csv", action="store_true", help="a table to fill in, for `classify --file`")
        classify = add("classify", self.classify)
        classify.add_argument("words", metavar="SYSTEM CODE CATEGORY", nargs="*")
        classify.add_argument("--file", type=Path, help="CSV or xlsx, with the columns system, code and category")
        add("list", self.show)
        add("relabel", self.relabel)

    def scan(self, options: Namespace) -> None:
        """Show which passages the scanner would propose for each FILE. It stores nothing."""
        notes.scan(self, options)

    def add(self, options: Namespace) -> None:
        """Add the codes of the ValueSet in FILE, and relabel every chart."""
        with options.file.open("rb") as file:
            document = file.read(vocabulary.LARGEST_FILE + 1)
        try:
            added = vocabulary.add_value_set(
                by=operator(), document=document, category=options.category, screen=options.screen, queue=False
            )
        except ValueSetError as error:
            raise CommandError(f"{options.file}: {error}") from None
        self.stdout.write(f"Codes added to {added.category}: {added.codes:,}.")
        self.relabel(options)

    def remove(self, options: Namespace) -> None:
        """Remove the value set that `list` shows under NUMBER, and relabel every chart."""
        removed = vocabulary.remove_value_set(by=operator(), number=options.number, queue=False)
        self.stdout.write(f"Removed from {removed.category}: {removed.name}.")
        self.relabel(options)

    def rxnorm(self, options: Namespace) -> None:
        """Load NLM's RxNorm RELEASE, a zip file or its folder, so that products, brands and NDCs follow ingredients."""
        try:
            loaded = vocabulary.load_rxnorm(by=operator(), release=options.release, queue=False)
        except ValueSetError as error:
            raise CommandError(f"{options.release}: {error}") from None
        self.stdout.write(f"RxNorm concepts loaded: {loaded.concepts:,}. Products with an NDC: {loaded.products:,}.")
        self.relabel(options)

    def unknown(self, options: Namespace) -> None:
        """List the codes that nobody has classified. Their records are withheld from anyone denied any category."""
        found = gate.read(operator(), gate.UnknownCodes())
        if options.json:
            self.print_json({"codes": [one._asdict() for one in found.codes], "sampled": found.sampled})
        elif options.csv:
            rows = [(*classifying.COLUMNS, "seen in"), *((*one[:2], "", one.seen_in) for one in found.codes)]
            self.stdout.write("".join(csv_lines(rows, for_people=True)), ending="")
        else:
            lines = (f"{one.system!r}  {one.code!r}  in {one.seen_in}" for one in found.codes)
            self.stdout.write("\n".join(lines) or "No chart has an unknown code.")
        if found.sampled or relabelling.unfinished():
            self.notice("Not every chart is in this list yet. List them again after these are classified.")

    def classify(self, options: Namespace) -> None:
        """Classify a code for all charts. CATEGORY is one or more categories, `none`, or `unknown` to undo."""
        if len(options.words) != (0 if options.file else 3):
            raise CommandError("give SYSTEM, CODE and CATEGORY, or else --file")
        if options.file:
            try:
                with options.file.open("rb") as file:
                    codes = classifying.read_table(file)
            except SheetError as error:
                raise CommandError(f"{options.file}: {error}") from None
            vocabulary.classify(by=operator(), codes=codes, queue=False)
            self.stdout.write(f"Codes classified: {len(codes):,}.")
        elif (answer := options.words[2]).lower() == "unknown":
            vocabulary.classify(
                by=operator(), forget=[ClassifiedCode(options.words[0], options.words[1], ())], queue=False
            )
        else:
            code = ClassifiedCode(options.words[0], options.words[1], classifying.categories_in(answer))
            vocabulary.classify(by=operator(), codes=[code], queue=False)
        self.relabel(options)

    def show(self, options: Namespace) -> None:
        """List what has been added to the starter list, and say whether every chart has its labels."""
        added = vocabulary.additions(by=operator())
        for one in added.value_sets:
            codes = f"{'screenings' if one.screen else 'codes'}: {one.codes:,}"
            self.stdout.write(f"{one.category}  {codes}  number {one.id}  {one.name}")
        if added.drugs:
            self.stdout.write(f"RxNorm  concepts: {added.drugs.concepts:,}  {added.drugs.name}")
        if added.classified:
            self.stdout.write(f"Codes classified by staff: {len(added.classified):,}")
        if work := relabelling.unfinished():
            advice = "; run `wardkey labels relabel`" if work.state == "failed" else ""
            self.stdout.write(
                f"Relabelling is not finished ({work.state}): {work.done:,} of {work.total:,} charts{advice}."
            )
        else:
            self.stdout.write(_UP_TO_DATE if any(added) else "No value set has been added to the starter list.")

    def relabel(self, options: Namespace) -> None:
        """Finish a relabelling that was cut off, or that an upgrade has begun."""
        with closing(Progress()) as progress:
            relabelling.relabel_now(by=operator(), show=partial(progress, "Relabelling"))
        self.stdout.write(_UP_TO_DATE)


_UP_TO_DATE = "Every chart's labels are up to date."
