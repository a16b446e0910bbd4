"""`wardkey release`."""

from argparse import Namespace
from contextlib import closing
from functools import partial
from pathlib import Path

from django.core.management.base import CommandError, CommandParser
from msgspec.structs import replace

from ehr.jobs.kinds import JobFailed
from mlops.datasets import catalogue
from mlops.datasets.schema import DatasetError
from mlops.releases import reports, requesting
from mlops.releases.forecast import USUAL_GROUP, Forecast, epsilon_for, forecast
from mlops.releases.queries import STATISTICS, Query, QueryError, Question, plan
from policies import budgets
from policies.actors import operator
from privacy.dp.cost import EPSILON, plain
from wardkey.cli.command import WardkeyCommand
from wardkey.cli.progress import Progress

_NUMBERS = {
    "k": "how many values top ranks (default 3)",
    "bins": "of a histogram (default 10) or a quantile (default 100)",
    "size": "the rows of an extract",
    "max_groups": "groups that one person counts in (default 1; 3 when grouping by a list)",
    "max_rows": "rows of one person that count in each group (default 1)",
}


class Command(WardkeyCommand):
    help = "Answer a question about a dataset with differential privacy, and charge its budget."
    expected = (DatasetError, QueryError, JobFailed)

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", metavar="NAME")
        parser.add_argument("statistic", choices=STATISTICS)
        parser.add_argument("--column", metavar="C", default="")
        parser.add_argument("--by", metavar="C,...", action="append", default=[], help="a number takes C:BINS")
        parser.add_argument(
            "--where", metavar="C=V", action="append", default=[], help="also C=V|W, C!=V, C>=N; may be repeated"
        )
        parser.add_argument("--q", type=float, help="which quantile, such as 0.9")
        for name, meaning in _NUMBERS.items():
            parser.add_argument(f"--{name.replace('_', '-')}", metavar="N", type=int, help=meaning)
        cost = parser.add_mutually_exclusive_group(required=True)
        cost.add_argument("--epsilon", metavar="E")
        cost.add_argument("--error", type=float, help="spend the least epsilon that gives this 95%% error")
        parser.add_argument(
            "--group-size", metavar="N", type=int, default=USUAL_GROUP, help="assumed in forecasting a mean's error"
        )
        parser.add_argument("--reason", metavar="TEXT", default="", help="for the officer who reviews it")
        parser.add_argument("--dry-run", action="store_true", help="show cost and expected error, and spend nothing")
        parser.add_argument("--signed", metavar="FILE", type=Path, help="write the signed release, for wardkey-verify")
        parser.add_argument("--json", action="store_true")

    def run(self, options: Namespace) -> None:
        by = operator()
        dataset = catalogue.find(by, options.name)
        question = Question(
            statistic=options.statistic, epsilon="1" if options.epsilon is None else options.epsilon,
            column=options.column, by=tuple(options.by), where=tuple(options.where), q=options.q,
            **{name: getattr(options, name) for name in _NUMBERS},
        )  # fmt: skip
        query = plan(question, dataset.schema)
        if options.error is not None:
            query = replace(query, epsilon=epsilon_for(options.error, query, dataset.schema, options.group_size))
        expected = forecast(query, dataset.schema, options.group_size)
        if options.dry_run:
            return self._forecast(query, expected, requesting.quote(by, dataset, query), as_json=options.json)
        if options.signed and not options.signed.resolve().parent.is_dir():
            raise CommandError(f"there is no folder for {options.signed}")
        with closing(Progress()) as progress:
            release, charged = requesting.ask(
                by=by, dataset=dataset, query=query, reason=options.reason, here=partial(progress, "Reading")
            )
        if release.state == "lost":
            raise CommandError("this month's answer was lost when a backup was restored; ask again next month")
        if release.state != "released":
            raise CommandError(
                f"request {release.id} waits for a privacy officer; once it is approved, ask again this month"
            )
        if options.signed:
            options.signed.write_bytes(release.outcome.statement.encode())
        left = budgets.remaining(by, dataset.population).epsilon
        if options.json:
            return self.print_json(reports.of_release(release, left) | {"charged": charged / EPSILON})
        self.stdout.write(release.outcome.answer.csv(), ending="")
        cost = f"Spent epsilon {plain(charged)}" if charged else "Answered before, so nothing was spent"
        return self.notice(" ".join([f"{query}. {cost}; {plain(left)} is left.", *expected.limits]))

    def _forecast(self, query: Query, expected: Forecast, quote: requesting.Quote, *, as_json: bool) -> None:
        if as_json:
            return self.print_json(reports.of_quote(query, expected, quote))
        cost = "nothing, as it was asked this month" if quote.earlier else f"epsilon {plain(query.epsilon)}"
        lines = [f"{query} would cost {cost}; {plain(quote.remaining)} is left."]
        lines += [f"Expected error, 95%: ±{expected.error:,.6g} ({expected.unit}).", *expected.limits, *expected.notes]
        return self.stdout.write("\n".join(lines))
