"""The query builder's form, which makes a `Question` from a dataset's public schema."""

from typing import Any

from django import forms
from django.forms.boundfield import BoundField

from mlops.datasets.catalogue import Dataset
from mlops.datasets.schema import DatasetError
from mlops.federation import peers
from mlops.federation.terms import FEWEST_SITES
from mlops.joint import coordinating
from mlops.releases.pricing import priced
from mlops.releases.queries import OPTIONS, USUAL_GROUP, Query, QueryError, Question
from mlops.releases.requesting import LONGEST_REASON
from policies.actors import Actor

FILTERS, GROUPS = 3, 3
_STATISTICS = {
    "count": "Count of people",
    "histogram": "Histogram",
    "proportion": "Proportion",
    "survival": "Survival curve",
    "mean": "Mean",
    "sd": "Standard deviation",
    "sum": "Sum",
    "median": "Median",
    "quantile": "Quantile",
    "top": "Most common values",
    "extract": "Noisy rows (needs approval)",
}
_TESTS = {"=": "is", "!=": "is not", ">=": "is at least", "<=": "is at most", ">": "is above", "<": "is below"}


class QueryForm(forms.Form):
    statistic = forms.ChoiceField(choices=_STATISTICS)
    column = forms.ChoiceField(label="Of", required=False)
    event = forms.ChoiceField(required=False)
    outcome = forms.CharField(
        label="Value that counts", required=False, max_length=2000,
        help_text="For a proportion or an event, unless the column says yes or no. Such as dead, or >=65",
    )  # fmt: skip
    at = forms.RegexField(
        r"^\s*-?\d+(\.\d+)?(\s*,\s*-?\d+(\.\d+)?)*\s*$", label="Times", required=False, max_length=2000,
        help_text="For a survival curve, such as 30, 90, 365",
    )  # fmt: skip
    epsilon = forms.CharField(
        required=False, initial="0.5", max_length=32, help_text="Less is more private, and noisier"
    )
    error = forms.FloatField(
        label="Or the error you can accept", required=False, help_text="Wardkey then picks epsilon"
    )
    one_of = forms.IntegerField(
        label="Or one of how many questions", required=False, help_text="So many then fit in your budget"
    )
    k = forms.IntegerField(label="Values to rank", required=False, help_text="For most common values; 3 if empty")
    q = forms.FloatField(label="Quantile", required=False, help_text="Such as 0.9")
    bins = forms.IntegerField(required=False, help_text="10 for a histogram, if empty")
    size = forms.IntegerField(
        label="Noisy rows", required=False, initial=100, help_text="Padded if there are fewer people"
    )
    max_groups = forms.IntegerField(
        label="Groups for one person", required=False, help_text="More counts more, with more noise"
    )
    max_rows = forms.IntegerField(
        label="Rows for one person", required=False, help_text="In each group; 1 counts people"
    )
    group = forms.IntegerField(
        label="People in a group",
        required=False,
        min_value=1,
        max_value=10**9,
        help_text=f"Your guess, for the forecast; {USUAL_GROUP:,} if empty",
    )
    reason = forms.CharField(label="Why you need it", required=False, max_length=LONGEST_REASON)

    question: Question
    query: Query

    def __init__(self, actor: Actor, dataset: Dataset, data: Any = None) -> None:
        super().__init__(data)
        self._actor, self._dataset = actor, dataset
        columns = [(column.name, column.label) for column in dataset.schema.columns]
        self.fields["column"] = forms.ChoiceField(
            label="Of", required=False, choices=[("", "Everything"), *columns], help_text="For survival, the time"
        )
        self.fields["event"] = forms.ChoiceField(
            required=False, choices=[("", "None"), *columns], help_text="For survival, what ends it"
        )
        if len(others := peers.others()) >= FEWEST_SITES - 1:
            self.fields["sites"] = forms.MultipleChoiceField(
                label="Together with", required=False, widget=forms.CheckboxSelectMultiple,
                choices=[(one.key, one.name) for one in others],
                help_text="Two hospitals or more, whose officers must agree",
            )  # fmt: skip
        for n in range(GROUPS):
            label = "Then by" if n else "Group by"
            self.fields[f"by{n}"] = forms.ChoiceField(label=label, required=False, choices=[("", "Nothing"), *columns])
        for n in range(FILTERS):
            label = "And where" if n else "Only where"
            self.fields[f"where{n}"] = forms.ChoiceField(
                label=label, required=False, choices=[("", "No filter"), *columns]
            )
            self.fields[f"test{n}"] = forms.ChoiceField(label="Test", required=False, choices=_TESTS)
            self.fields[f"value{n}"] = forms.CharField(label="Value", required=False, max_length=2000)
            self.fields[f"value{n}"].widget.attrs["list"] = "categories"

    def rows(self) -> dict[str, list[list[BoundField]]]:
        filters = [[self[f"{part}{n}"] for part in ("where", "test", "value")] for n in range(FILTERS)]
        return {
            "main": [
                [self["statistic"], self["column"], self["event"]],
                [self[f"by{n}"] for n in range(GROUPS)],
                filters[0],
                [self["epsilon"], self["error"], self["one_of"]],
                *([[self["sites"]]] if "sites" in self.fields else []),
            ],
            "more": [
                *filters[1:],
                [self["outcome"], self["at"]],
                [self[name] for name in ("k", "q", "bins", "size")],
                [self[name] for name in ("max_groups", "max_rows", "group")],
            ],
        }

    @property
    def more_is_used(self) -> bool:
        shown = ("where1", "where2", "outcome", "at", "k", "q", "bins", "max_groups", "max_rows", "group")
        return (
            bool(self.errors) or self.data.get("statistic") in ("quantile", "extract") or any(map(self.data.get, shown))
        )

    @property
    def other_sites(self) -> list[str]:
        """The other hospitals that are asked too. Under the field's name, a template would get the field."""
        return list(self.cleaned_data.get("sites", ()))

    @property
    def group_size(self) -> int:
        return self.cleaned_data["group"] or USUAL_GROUP

    def clean(self) -> None:
        if self.errors:
            return
        given = self.cleaned_data
        statistic = given["statistic"]
        if any(given[f"value{n}"] and not given[f"where{n}"] for n in range(FILTERS)):
            raise forms.ValidationError("A filter has a value and no column.")
        if statistic == "quantile" and given["q"] is None:
            raise forms.ValidationError("Say which quantile, under More options.")
        outcome = given["outcome"] if given["outcome"].startswith(("<", ">", "=", "!=")) else f"={given['outcome']}"
        outcome = outcome if given["outcome"] and statistic in ("proportion", "survival") else ""
        options: dict[str, Any] = given | {
            "column": given["column"] and given["column"] + outcome,
            "time": given["column"],
            "event": given["event"] and given["event"] + outcome,
            "at": tuple(map(float, given["at"].split(","))) if given["at"] else (),
        }
        self.question = question = Question(
            statistic=statistic,
            epsilon=given["epsilon"] if given["error"] is None and given["one_of"] is None else None,
            error=given["error"],
            one_of=given["one_of"],
            group_size=self.group_size,
            by=tuple(filter(None, (given[f"by{n}"] for n in range(GROUPS)))),
            where=tuple(
                f"{given[f'where{n}']}{given[f'test{n}'] or '='}{given[f'value{n}']}"
                for n in range(FILTERS)
                if given[f"where{n}"]
            ),
            # The page shows all options at once, so those of another statistic are set aside, not refused.
            **{name: options[name] for name, statistics in OPTIONS.items() if statistic in statistics and name != "by"},
        )
        try:
            if self.other_sites:
                hospitals = len(coordinating.chosen_sites(self.other_sites))
                self.query = coordinating.query_for(self._actor, self._dataset, question, hospitals)
            else:
                self.query = priced(self._actor, self._dataset, question)
        except (QueryError, DatasetError) as error:
            raise forms.ValidationError(sentence(error)) from None


def sentence(cause: object) -> str:
    text = str(cause)
    return f"{text[:1].upper()}{text[1:]}."
