"""Sensitivity labels: what a resource says by itself, and how that spreads through a chart."""

from ehr.labels.marks import CATEGORIES, Marks
from ehr.labels.spreading import Node, spread
from ehr.labels.value_sets import Entry, ValueSetError, read_value_set
from ehr.labels.vocabulary import Vocabulary

__all__ = ["CATEGORIES", "Entry", "Marks", "Node", "ValueSetError", "Vocabulary", "read_value_set", "spread"]
