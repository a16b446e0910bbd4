"""`wardkey model`."""

from argparse import Namespace

from django.core.management.base import CommandParser

from mlops.datasets.schema import DatasetError
from mlops.registry import registered
from mlops.registry.registered import ModelVersion
from mlops.training import reports
from policies.actors import operator
from wardkey.cli.command import WardkeyCommand, subcommands
from wardkey.portal.training import wording


class Command(WardkeyCommand):
    help = "List trained models, print their cards, and approve them for use on charts."
    expected = (DatasetError,)

    def add_arguments(self, parser: CommandParser) -> None:
        action = subcommands(parser)
        action("list", self.list).add_argument("--json", action="store_true")
        for name in ("card", "approve", "withdraw"):
            action(name, getattr(self, name)).add_argument("model", metavar="NAME[@VERSION]")

    def list(self, options: Namespace) -> None:
        """Show the models."""
        models = registered.models(operator())
        if options.json:
            self.print_json({"models": [reports.of_model(one) for one in models]})
        else:
            self.stdout.write("\n".join(map(_line, models)) or "There is no model.")

    def card(self, options: Namespace) -> None:
        """Print a model's card and this hospital's audit of it, as JSON."""
        model = registered.find(operator(), options.model)
        self.print_json(reports.of_card(model, registered.findings(operator(), model)))

    def approve(self, options: Namespace) -> None:
        """Let clinicians run a model on their patients' charts."""
        registered.review(by=operator(), model=(model := registered.find(operator(), options.model)), approve=True)
        self.stdout.write(f"Approved {model.label}.")
        if findings := registered.findings(operator(), model):
            for caution in findings.cautions:
                self.notice(caution)

    def withdraw(self, options: Namespace) -> None:
        """Take a model out of use. Its assessments stay in the charts."""
        registered.review(by=operator(), model=(model := registered.find(operator(), options.model)), approve=False)
        self.stdout.write(f"Withdrew {model.label}.")


def _line(model: ModelVersion) -> str:
    plan, scored = model.card.plan, wording.headline(model.card.score)
    return f"{model.label}  {model.state}  {plan.recipe.target.name}, epsilon {plan.as_parent.epsilon:g}. {scored}"
