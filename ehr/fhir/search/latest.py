"""A search for the newest few records of each code, as `$lastn` and `$docref` make it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from ehr.fhir.search.columns import SAME_CODE
from ehr.fhir.search.query import Order, Position, Query, SortValue


@dataclass
class Latest(Query):
    """A query for the newest records of each code. A record as old as the last of its group is included too."""

    most: int = 1  # of each group

    @classmethod
    def of(cls, query: Query, date_column: str, most: int) -> "Latest":
        latest = cls(**vars(query), most=most)
        latest.order = [Order(date_column, "date", descending=True), Order(SAME_CODE, "whole")]
        return latest

    def ordered(self, positions: list[Position]) -> list[Position]:
        groups = _groups({one.values[1] for one in positions})
        kept, counts, last_dates = [], Counter[str](), dict[str, SortValue]()
        for position in super().ordered(positions):
            date, group = position.values[0], groups[position.values[1]]
            if counts[group] < self.most or (date is not None and date == last_dates[group]):
                kept.append(position)
                counts[group] += 1
                last_dates[group] = date
        return kept


def _groups(concepts: Iterable[SortValue]) -> dict[SortValue, str]:
    """Returns each concept's group. Concepts that share a coding, directly or through others, are in one group."""
    codings = {concept: str(concept).split() for concept in concepts}
    leaders = {coding: coding for own in codings.values() for coding in own}

    def leader_of(coding: str) -> str:
        while leaders[coding] != coding:
            leaders[coding] = leaders[leaders[coding]]
            coding = leaders[coding]
        return coding

    for first, *others in codings.values():
        for other in others:
            leaders[leader_of(other)] = leader_of(first)
    return {concept: leader_of(own[0]) for concept, own in codings.items()}
