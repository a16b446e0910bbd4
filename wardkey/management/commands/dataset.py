"""`wardkey dataset`."""

from argparse import Namespace
from pathlib import Path

from django.core.management.base import CommandError, CommandParser

from ehr.sheets.finding import LARGEST_FILE
from mlops.datasets import catalogue
from mlops.datasets.schema import LONGEST_SCHEMA, DatasetError, read_upload_schema
from mlops.releases import reports, requesting, spending
from mlops.releases.queries import QueryError
from policies.accounts.users import find_account
from policies.actors import operator
from privacy.dp.cost import CostError, plain, read_delta, read_epsilon
from wardkey.cli.command import WardkeyCommand, subcommands


class Command(WardkeyCommand):
    help = "Add datasets for private releases, set their budgets, and review requests."
    expected = (DatasetError, CostError, QueryError)

    def add_arguments(self, parser: CommandParser) -> None:
        action = subcommands(parser)
        add, define, budget = action("add", self.add), action("define", self.define), action("budget", self.budget)
        for named in (add, define, budget, action("remove", self.remove)):
            named.add_argument("name", metavar="NAME")
        for described in (add, define):
            described.add_argument(
                "--schema", metavar="FILE", type=Path, required=True, help="a Frictionless Table Schema"
            )
        add.add_argument("--csv", metavar="FILE", type=Path, required=True, help="CSV or xlsx")
        people = add.add_mutually_exclusive_group(required=True)
        people.add_argument("--unit", metavar="COLUMN", default="", help="the column that names the person")
        people.add_argument("--one-row-each", action="store_true", help="nobody has more than one row")
        draft = action("draft", self.draft)
        draft.set_defaults(needs_installation=False)
        source = draft.add_mutually_exclusive_group(required=True)
        source.add_argument("file", metavar="FILE", type=Path, nargs="?", help="CSV or xlsx")
        source.add_argument("--csv", metavar="FILE", type=Path, help="the same, spelled as for add")
        draft.add_argument("--unit", metavar="COLUMN", default="", help="the column that names the person")
        add.add_argument("--basis", metavar="TEXT", default="", help="the legal basis for using this table")
        add.add_argument("--budget", metavar="EPSILON", required=True, help="all that may ever be spent on it")
        budget.add_argument("--epsilon", help="all that may ever be spent; with --user, by that account")
        budget.add_argument("--delta", help="the same for delta, which training and Gaussian noise spend")
        budget.add_argument("--share", metavar="EPSILON", help="what each researcher may spend")
        budget.add_argument("--unreviewed", metavar="EPSILON", help="the largest request that needs no approval")
        budget.add_argument("--user", metavar="NAME", help="give this account --epsilon in place of the usual share")
        for listing in (add, budget, action("list", self.list), action("requests", self.requests)):
            listing.add_argument("--json", action="store_true")
        for decision in (action("approve", self.approve), action("decline", self.decline)):
            decision.add_argument("id", metavar="REQUEST")
            decision.add_argument("--reply", metavar="TEXT", default="")

    def add(self, options: Namespace) -> None:
        """Store an outside table, encrypted, with a budget of its own."""
        from mlops.datasets.rows import upload

        budget = read_epsilon(options.budget, "--budget")
        schema = read_upload_schema(_document(options.schema), options.unit, one_row_each=options.one_row_each)
        with options.csv.open("rb") as file:
            dataset, notices = upload(
                by=operator(), name=options.name, schema=schema, file=file, basis=options.basis, budget=budget
            )
        for notice in notices:
            self.notice(notice)
        if options.json:
            self.print_json(reports.of_dataset(dataset))
        else:
            self.stdout.write(f"Added {dataset.name}, with a budget of epsilon {plain(budget)}.")

    def draft(self, options: Namespace) -> None:
        """Print a schema for a file's columns and types. You then fill in the bounds and the categories."""
        from mlops.datasets.drafting import draft_schema

        with (options.file or options.csv).open("rb") as file:
            document, notices = draft_schema(file.read(LARGEST_FILE + 1), options.unit)
        self.stdout.write(document)
        for notice in notices:
            self.notice(notice)

    def define(self, options: Namespace) -> None:
        """Define a dataset over the records. Each field of the schema has a source."""
        dataset = catalogue.define(by=operator(), name=options.name, document=_document(options.schema))
        self.stdout.write(f"Defined {dataset.name}. It draws on the budget of the records.")

    def remove(self, options: Namespace) -> None:
        """Delete a dataset's rows. Its releases stay."""
        catalogue.remove(by=operator(), name=options.name)
        self.stdout.write(f"Removed {options.name}.")

    def list(self, options: Namespace) -> None:
        """Show the datasets and their columns."""
        datasets = catalogue.datasets(operator())
        if options.json:
            return self.print_json({"datasets": [reports.of_dataset(one) for one in datasets]})
        for one in datasets:
            columns = ", ".join(column.name for column in one.schema.columns)
            self.stdout.write(f"{one.name} ({'over the records' if one.definition else 'uploaded'}): {columns}")
        return None

    def budget(self, options: Namespace) -> None:
        """Show or set a budget. NAME is a dataset, or "records" for the one that datasets over the records share."""
        amounts = {
            name: None if (given := getattr(options, name)) is None else read_epsilon(given, f"--{name}", zero=True)
            for name in ("epsilon", "share", "unreviewed")
        } | {"delta": None if options.delta is None else read_delta(options.delta)}
        given_ = {name for name, amount in amounts.items() if amount is not None}
        if options.user:
            if given_ != {"epsilon"}:
                raise CommandError("--user goes with --epsilon, and nothing else")
            spending.set_share(
                by=operator(), name=options.name, account=find_account(options.user), epsilon=amounts["epsilon"]
            )
        elif given_:
            spending.set_budget(by=operator(), name=options.name, **amounts)
        statement = spending.statement(operator(), options.name)
        if options.json:
            self.print_json(reports.of_budget(statement))
        elif statement.budget is None:
            self.stdout.write(f"No budget is set for {statement.name}, so nothing can be released. Give --epsilon.")
        else:
            spent, total = plain(statement.spent.epsilon), plain(statement.budget.epsilon)
            self.stdout.write(f"{statement.name}: epsilon {spent} of {total} is spent.")
            for one in statement.holders:
                self.stdout.write(f"  {one.user}: {plain(one.spent)} of {plain(one.share)}")

    def requests(self, options: Namespace) -> None:
        """Show the requests that wait for approval."""
        waiting = requesting.waiting(operator())
        if options.json:
            return self.print_json({"requests": [reports.of_request(one) for one in waiting]})
        lines = [f"{one.id}  {one.dataset.name}, epsilon {plain(one.query.epsilon)}: {one.query}" for one in waiting]
        return self.stdout.write("\n".join(lines) or "No request is waiting.")

    def approve(self, options: Namespace) -> None:
        """Approve someone else's request, which charges for it."""
        requesting.review(by=operator(), release_id=options.id, approve=True, reply=options.reply)
        self.stdout.write("Approved. A worker computes it.")

    def decline(self, options: Namespace) -> None:
        """Decline someone else's request."""
        requesting.review(by=operator(), release_id=options.id, approve=False, reply=options.reply)
        self.stdout.write("Declined.")


def _document(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(LONGEST_SCHEMA + 1)
