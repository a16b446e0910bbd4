"""`wardkey federate`."""

import time
from argparse import Namespace
from typing import Any, get_args

import msgspec
from django.core.management.base import CommandError, CommandParser

from mlops.datasets.schema import DatasetError
from mlops.modelling.recipe import Loss, Network
from mlops.training import coordinating, participation, reports, run_status
from mlops.training.run_status import RunStatus
from policies.actors import operator
from wardkey.cli.command import WardkeyCommand, subcommands
from wardkey.cli.studies import column_names, warn_unless_served


class Command(WardkeyCommand):
    help = "Train a model with other hospitals: start, approve, watch and cancel runs."
    expected = (DatasetError,)

    def add_arguments(self, parser: CommandParser) -> None:
        action = subcommands(parser)
        add = action("start", self.start).add_argument
        add("name", metavar="NAME", help="the name of the model")
        add("--dataset", default="", metavar="NAME")
        add("--target", metavar="C")
        add("--from", dest="parent", default="", metavar="MODEL", help="a model to continue or fine-tune")
        add("--site", action="append", default=[], metavar="HOSPITAL", help="default: this one and every peer")
        add("--validate", action="append", default=[], metavar="HOSPITAL", help="scores the model, and does not train")
        add("--epsilon", type=float, metavar="E", help="what the whole run costs at each site (default 3)")
        add("--rounds", type=int, metavar="N", help="default 25")
        add("--protect", type=column_names, metavar="C,...")
        add("--without", type=column_names, metavar="C,...")
        add("--network", choices=get_args(Network), help="default additive, or compact with --protect")
        add("--loss", choices=get_args(Loss), help="of a regression (default squared)")
        add("--prevalence", type=float, metavar="P", help="thin the larger class until the smaller has this share")
        add("--shared-noise", action="store_true", default=None, help="each site trusts the others to add their part")
        add("--set", action="append", default=[], metavar="NAME=VALUE", help="any other setting, such as quorum=3")
        add("--json", action="store_true")
        action("list", self.list).add_argument("--json", action="store_true")
        for name in ("show", "watch", "approve", "decline", "cancel"):
            add = action(name, getattr(self, name)).add_argument
            add("id", metavar="RUN")
            add("--json", action="store_true")
            if name == "approve":
                add("--dataset", default="", metavar="NAME", help="to train on here, if not the plan's")

    def start(self, options: Namespace) -> None:
        """Coordinate a new run. It begins when each site's officer has answered."""
        named = ("target", "epsilon", "rounds", "protect", "without", "network", "loss", "prevalence", "shared_noise")
        settings = dict(map(_setting, options.set))
        settings |= {name: given for name in named if (given := getattr(options, name)) is not None}
        if not options.parent and not (options.dataset and "target" in settings):
            raise CommandError("give --dataset and --target, or --from")
        plan = coordinating.start(
            by=operator(), name=options.name, settings=settings, dataset=options.dataset, sites=options.site,
            validators=options.validate, parent=options.parent,
        )  # fmt: skip
        self._report(plan.id, options)

    def list(self, options: Namespace) -> None:
        """Show the runs that this hospital coordinates or is invited to."""
        runs = run_status.runs(operator())
        if options.json:
            self.print_json({"runs": [reports.of_run(one) for one in runs]})
        else:
            self.stdout.write("\n".join(map(_line, runs)) or "There is no run.")

    def show(self, options: Namespace) -> None:
        """Show a run's plan and its sites."""
        self._report(options.id, options)

    def watch(self, options: Namespace) -> None:
        """Follow a run to its end, and fail unless it gives a model."""
        warn_unless_served(self)
        last = ""
        while (run := run_status.find(operator(), options.id)).open:
            loss = "".join(f", loss {point.loss:.2f} ±{point.margin or 0:.2f}" for point in run.curve[-1:])
            if last != (last := run.step + loss):
                self.notice(last)
            time.sleep(0.5)
        self._report(run.id, options)
        if run.state != "done":
            raise CommandError(f"the run gave no model: {run.cause or run.part}")

    def approve(self, options: Namespace) -> None:
        """Let this hospital take part. Its budget is charged for each stage, as the run reaches it."""
        participation.approve(by=operator(), run=run_status.find(operator(), options.id).id, dataset=options.dataset)
        self.notice("Approved. The list of sites can take a moment to show it.")
        self._report(options.id, options)

    def decline(self, options: Namespace) -> None:
        """Decline a plan, or withdraw this hospital from a run."""
        participation.decline(by=operator(), run=run_status.find(operator(), options.id).id)
        self._report(options.id, options)

    def cancel(self, options: Namespace) -> None:
        """End a run that this hospital coordinates."""
        coordinating.cancel(by=operator(), run=run_status.find(operator(), options.id).id)
        self._report(options.id, options)

    def _report(self, id_: str, options: Namespace) -> None:
        report = reports.of_run(run := run_status.find(operator(), id_))
        if run.open:
            warn_unless_served(self)
        if options.json:
            return self.print_json(report)
        given = {name: ",".join(one) if isinstance(one, tuple) else one for name, one in report["settings"].items()}
        settings = ", ".join(f"{name}={value}" for name, value in given.items() if value)
        sites = (f"  {one.name}{'' if one.trains else ' (validates)'}  {one.status}" for one in run.sites)
        lines = [_line(run), f"Asked by: {run.asked_by}", f"Coordinator: {run.coordinator}", "Sites:", *sites]
        lines += [f"Columns of {run.plan.dataset}: {', '.join(report['columns'])}", f"Settings: {settings}"]
        lines.append(f"What the coordinator learns: {run.plan.coordinator_learns}")
        return self.stdout.write("\n".join(lines + run.plan.cautions))


def _line(run: RunStatus) -> str:
    return f"{run.id}  {run.plan.name}  {': '.join(filter(None, (run.state, run.step, run.cause)))}"


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name.replace("-", "_"), msgspec.json.decode(value)
    except msgspec.DecodeError:
        return name.replace("-", "_"), value
