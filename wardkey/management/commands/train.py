"""`wardkey train`. PyTorch is loaded only once the settings and the files have passed."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from django.core.management.base import CommandError, CommandParser

from mlops.datasets import catalogue
from mlops.datasets.schema import LONGEST_SCHEMA, DatasetError, Schema, listed, read_schema
from mlops.federation.terms import MOST_SITES
from mlops.modelling.recipe import Loss, Network, Recipe, inherited, make_recipe
from policies.actors import operator
from wardkey import installation
from wardkey.cli import training
from wardkey.cli.command import WardkeyCommand
from wardkey.cli.progress import Progress
from wardkey.cli.studies import column_names

if TYPE_CHECKING:
    from mlops.datasets.table import Table
    from mlops.modelling.features import Rows
    from mlops.training.rehearsal import Rehearsal
    from mlops.training.saved_models import SavedModel

_FINE_TUNING_ROUNDS = 5  # with many more, one site's rows would undo what the others taught

_COLUMNS = {
    "protect": "keep these out of the inputs, and erase what the other inputs say of them",
    "without": "leave these out of the inputs, without erasing anything",
    "audit": "what attackers try to infer (default: the protected columns, or else age, sex, race and ethnicity)",
}
_NUMBERS = {
    "delta": (float, "the delta of the whole run (default 1e-5, which is also the most)"),
    "recall": (float, "the recall that the threshold aims for (default 0.8)"),
    "prevalence": (float, "thin the larger class in training until the smaller has this share, such as 0.5"),
    "folds": (int, "folds of cross-validation, with --no-dp (default 5; 0 for none)"),
    "rounds": (int, f"default 25, or {_FINE_TUNING_ROUNDS} in fine-tuning"),
    "steps": (int, "the steps that a site takes in a round; this and the next four choose the compact network"),
    "sample_rate": (float, "the share of a site's rows in a step"),
    "learning_rate": (float, "the learning rate of each site's SGD"),
    "clip": (float, "the longest that one row's gradient may be"),
    "proximal": (float, "FedProx's mu (default 0, which is FedAvg)"),
    "tolerance": (float, "stop once a round moves the weights by less than this share"),
    "sites_per_round": (int, "a sample of the sites trains in each round (default all)"),
    "seed": (int, "seeds the first weights and how files are split; noise and sampling have none"),
}


class Command(WardkeyCommand):
    help = "Rehearse federated training on files, one for each hospital, or on a dataset, and examine the model."
    needs_installation = False
    expected = (DatasetError,)

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        files: dict[str, Any] = {"metavar": "CSV", "type": Path, "nargs": "+", "action": "extend"}
        source = parser.add_mutually_exclusive_group(required=True)
        source.add_argument("--schema", metavar="FILE", type=Path, help="a Frictionless Table Schema")
        source.add_argument("--dataset", metavar="NAME", help="a dataset of this installation, whose budget pays")
        add("--target", metavar="C", required=True, help="a number, or two categories of which the second is positive")
        add("--site", default=[], help="a hospital's rows, as CSV or xlsx", **files)
        add("--split", metavar="N", type=int, help="deal one file's or the dataset's people to N sites at random")
        add("--test", metavar="CSV", type=Path, help="rows that no site trains on (default: a fifth is held out)")
        add("--validate", default=[], help="a hospital that scores the model and does not train", **files)
        add("--unit", metavar="C", default="", help="the column that names the person; only their last row is used")
        noise = parser.add_mutually_exclusive_group()
        noise.add_argument("--epsilon", metavar="E", type=float, help="the epsilon of the whole run (default 3)")
        noise.add_argument("--no-dp", action="store_true", help="add no noise")
        for name, meaning in _COLUMNS.items():
            add(f"--{name}", metavar="C,...", type=column_names, action="extend", help=meaning)
        add("--network", choices=get_args(Network), help="default additive, or compact with --protect")
        add("--loss", choices=get_args(Loss), help="of a regression: squared, or absolute to predict the median")
        add("--shared-noise", action="store_true", help="each site adds a part of the noise, and trusts the others")
        add("--no-flags", dest="flags", action="store_false", default=None, help="learn nothing from missing values")
        add("--train-on", metavar="GROUP", help="such as sex=female or 'age>=65'; everyone else is the test")
        add("--from", dest="earlier", metavar="FILE", type=Path, help="a saved model to continue or fine-tune")
        add("--save", metavar="FILE", type=Path, help="write the model, for --from")
        for name, (kind, meaning) in _NUMBERS.items():
            add(f"--{name.replace('_', '-')}", metavar="N", type=kind, help=meaning)
        add("--weighting", choices=("size", "equal"), help="how sites count in the average (default size)")
        add("--quantise", action="store_true", help="send 2 bytes for a weight in place of 8")
        add("--json", action="store_true")

    def run(self, options: Namespace) -> None:
        from mlops.modelling.features import usable

        _check_sources(options)
        _check_paths(options)
        if options.dataset:
            installation.check()
        dataset = catalogue.find(operator(), options.dataset) if options.dataset else None
        schema = dataset.schema if dataset else _schema(options)
        earlier = _earlier(options.earlier) if options.earlier else None
        recipe = _recipe(options, schema, earlier)
        files = {str(path): self._table(path, schema, recipe) for path in (*options.site, *options.validate)}
        tests = [usable(recipe, self._table(options.test, schema, recipe))] if options.test else []

        import numpy as np

        from mlops.learning.evaluation import examine
        from mlops.learning.leakage import FEWEST
        from mlops.training.dataset_rehearsal import rehearse_on
        from mlops.training.local import kept_back_salt
        from mlops.training.rehearsal import plan_for

        with closing(Progress()) as progress:
            rehearse = partial(_rehearse, options, recipe, earlier, tests, partial(progress, "rounds"))
            if dataset:
                plan_for(recipe, [*map(str, range(options.split or 1)), *files], files, earlier)  # before paying
                salt = kept_back_salt()
                run = rehearse_on(
                    operator(), dataset, recipe, lambda rows: rehearse(files | {dataset.name: rows}, salt)
                )
            else:
                run = rehearse(files, b"%d" % recipe.settings.seed)
        if options.save:
            options.save.write_bytes(run.saved.dump())
        test, fewest = np.concatenate(tests), 1 if options.test else FEWEST
        findings = examine(run.model, run.state.threshold, run.trained, test, fewest=fewest)
        if options.json:
            self.print_json(training.as_json(run, findings))
        else:
            self.stdout.write("\n".join(training.as_text(run, findings)))
        self.stdout.flush()
        for text in training.cautions(run, findings):  # last, or the tables would scroll them out of sight
            self.notice(text)

    def _table(self, path: Path, schema: Schema, recipe: Recipe) -> "Table":
        from mlops.datasets.reader import read_table
        from mlops.modelling.features import usable

        with _about(path), path.open("rb") as opened:
            table, notices = read_table(opened, schema)
            if not (used := len(usable(recipe, table))):
                raise DatasetError(f"no row has a value for {recipe.target.name}")
        if used < len(table):
            why = " or are not their person's last" if schema.unit else ""
            notices.append(
                f"{len(table) - used:,} of {len(table):,} rows have no {recipe.target.name}{why}, and are not used"
            )
        if empty := [one.name for one in schema.columns if not table.has_value(one.name).any()]:
            notices.append(f"no row has a value for {listed(empty)}")
        for notice in notices:
            self.notice(f"{path}: {notice}")
        return table


def _rehearse(
    options: Namespace,
    recipe: Recipe,
    earlier: "SavedModel | None",
    tests: list["Rows"],
    progress: Callable[[int, int], None],
    tables: dict[str, "Table"],
    salt: bytes,
) -> "Rehearsal":
    """Adds the rows that it holds out to `tests`."""
    from mlops.training import rehearsal, splitting

    validating = list(map(str, options.validate))
    sites = {name: tables[name] for name in validating}
    for name in (name for name in tables if name not in validating):
        share = 0 if options.test else splitting.TEST_SHARE
        parts, held_out = splitting.split(recipe, tables[name], options.split or 1, share, salt)
        sites |= {f"{name}, part {n}" if options.split else name: part for n, part in enumerate(parts, 1)}
        tests.append(held_out)
    return rehearsal.rehearse(recipe, sites, progress, validating=validating, earlier=earlier)


@contextmanager
def _about(path: Path) -> Iterator[None]:
    try:
        yield
    except DatasetError as error:
        raise CommandError(f"{path}: {error}") from None


def _check_sources(options: Namespace) -> None:
    if options.dataset and (options.site or options.unit):
        raise CommandError("--dataset brings its own rows and unit, so it takes neither --site nor --unit")
    if not options.dataset and not options.site:
        raise CommandError("give each hospital's rows with --site, or one file with --site and --split")
    if options.split is not None and (len(options.site) > 1 or not 1 <= options.split <= MOST_SITES):
        raise CommandError(f"--split deals one file or a dataset to between 1 and {MOST_SITES} sites")


def _schema(options: Namespace) -> Schema:
    with _about(options.schema), options.schema.open("rb") as file:
        return read_schema(file.read(LONGEST_SCHEMA + 1), options.unit)


def _check_paths(options: Namespace) -> None:
    sites = [path.resolve() for path in (*options.site, *options.validate)]
    if twice := next((path for path in sites if sites.count(path) > 1), None):
        raise CommandError(f"{twice.name} is given for two sites, which would spend its patients' epsilon twice")
    if options.test and options.test.resolve() in sites[: len(options.site)]:
        raise CommandError(f"{options.test} is both a site and the test; a test needs rows that were not trained on")
    if save := options.save:
        if save.resolve() in (*sites, *(path.resolve() for path in (options.test, options.schema) if path)):
            raise CommandError(f"--save would overwrite {save}, which is an input")
        if save.is_dir() or not save.parent.is_dir():
            raise CommandError(f"--save needs the name of a file in a folder that exists, which {save} is not")


def _earlier(path: Path) -> "SavedModel":
    from mlops.training.saved_models import LARGEST_FILE, read_saved_model

    with _about(path), path.open("rb") as file:
        return read_saved_model(file.read(LARGEST_FILE + 1))


def _recipe(options: Namespace, schema: Schema, earlier: "SavedModel | None") -> Recipe:
    given: dict[str, Any] = {"reserve": 0}  # the test file does what a site's reserve would
    if earlier:
        alone = (options.split or len(options.site)) <= 1
        given |= inherited(earlier.model.recipe) | ({"rounds": _FINE_TUNING_ROUNDS} if alone else {})
    chosen = ("target", "epsilon", "network", "loss", "flags", "shared_noise", "train_on", "weighting", "quantise")
    for name in (*chosen, *_COLUMNS, *_NUMBERS):
        if (value := getattr(options, name)) is not None:
            given[name] = value
    return make_recipe(schema, given | ({"epsilon": None} if options.no_dp else {}))
