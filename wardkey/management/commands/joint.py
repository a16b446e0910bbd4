"""`wardkey joint`."""

import time
from argparse import Namespace

from django.core.management.base import CommandError, CommandParser

from mlops.datasets import catalogue
from mlops.datasets.schema import DatasetError
from mlops.joint import coordinating, participation, status
from mlops.joint.status import Joint
from mlops.releases.queries import SUMMED, QueryError
from policies.actors import operator
from privacy.dp.cost import plain
from wardkey.cli import questions
from wardkey.cli.command import WardkeyCommand, subcommands
from wardkey.cli.studies import warn_unless_served


class Command(WardkeyCommand):
    help = "Ask one question of several hospitals, and approve theirs."
    expected = (DatasetError, QueryError)

    def add_arguments(self, parser: CommandParser) -> None:
        action = subcommands(parser)
        questions.add_question(ask := action("ask", self.ask), (*SUMMED, "histogram"))
        ask.add_argument("--site", action="append", default=[], metavar="HOSPITAL", help="default: every peer")
        named = {one: action(one, getattr(self, one)) for one in ("show", "approve", "decline", "proceed", "cancel")}
        for one in named.values():
            one.add_argument("id", metavar="ID")
        named["approve"].add_argument("--dataset", default="", metavar="NAME", help="if it has another name here")
        named["show"].add_argument("--wait", action="store_true", help="wait for its end, and fail without an answer")
        questions.add_files(named["show"])
        for one in (ask, action("list", self.list), *named.values()):
            one.add_argument("--json", action="store_true")

    def ask(self, options: Namespace) -> None:
        """Invite other hospitals to answer with this one. Each is charged when all their officers have answered."""
        dataset, question = catalogue.find(operator(), options.name), questions.question_of(options)
        id_ = coordinating.ask(
            by=operator(), dataset=dataset, question=question, sites=options.site, reason=options.reason
        )
        self._report(id_, options)

    def list(self, options: Namespace) -> None:
        """Show what this hospital has asked, and been asked."""
        found = status.recent(operator())
        if options.json:
            return self.print_json({"joint": [status.report(one) for one in found]})
        return self.stdout.write("\n".join(map(_line, found)) or "There is no joint statistic.")

    def show(self, options: Namespace) -> None:
        """Show a statistic's sites, or its answer once it has one."""
        joint = status.find(operator(), options.id)
        if joint.query:
            questions.check_files(options, joint.query)
        if options.wait and joint.open:
            warn_unless_served(self)
        while options.wait and (joint := status.find(operator(), options.id)).open:
            time.sleep(0.5)
        if (options.wait or options.signed or options.plot) and joint.state != "released":
            raise CommandError(f"there is no answer here: {joint.cause or f'its state is {joint.state}'}")
        self._report(options.id, options, files=True)

    def approve(self, options: Namespace) -> None:
        """Let this hospital take part."""
        participation.approve(by=operator(), id_=status.find(operator(), options.id).id, dataset=options.dataset)
        self.notice("Approved. The list of sites can take a moment to show it.")
        self._report(options.id, options)

    def decline(self, options: Namespace) -> None:
        """Decline a statistic, or withdraw this hospital from it."""
        participation.decline(by=operator(), id_=status.find(operator(), options.id).id)
        self._report(options.id, options)

    def proceed(self, options: Namespace) -> None:
        """Go on without the hospitals that have not answered."""
        coordinating.proceed(by=operator(), id_=status.find(operator(), options.id).id)
        self._report(options.id, options)

    def cancel(self, options: Namespace) -> None:
        """End a statistic that this hospital asked for."""
        coordinating.cancel(by=operator(), id_=status.find(operator(), options.id).id)
        self._report(options.id, options)

    def _report(self, id_: str, options: Namespace, *, files: bool = False) -> None:
        joint = status.find(operator(), id_)
        outcome = status.outcome(operator(), joint)
        if joint.open:
            warn_unless_served(self)
        if files and outcome and joint.query:
            questions.write_files(options, joint.query, outcome.answer, outcome.statement)
        report = status.report(joint, outcome)
        if options.json:
            return self.print_json(report)
        proposal = joint.proposal
        lines = [_line(joint), f"Asked by {proposal.researcher} of {joint.coordinator}. {proposal.reason}".strip()]
        lines += [f"  {name}  {state}".rstrip() for name, state in joint.sites]
        if outcome is None:
            return self.stdout.write("\n".join(lines))
        self.stdout.write(outcome.answer.csv(), ending="")
        return self.notice("\n".join(lines + questions.about_intervals(outcome.answer) + report["notes"]))


def _line(joint: Joint) -> str:
    proposal, state = joint.proposal, ": ".join(filter(None, (joint.state, joint.cause)))
    return f"{joint.id}  {proposal.dataset}, epsilon {plain(proposal.epsilon)}: {proposal.wording}  ({state})"
