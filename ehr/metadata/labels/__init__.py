"""Sensitivity labels: what a resource says by itself, and how that spreads through a chart."""

from ehr.metadata.labels.marks import CATEGORIES, Finding, Marks
from ehr.metadata.labels.reading import Reading
from ehr.metadata.labels.spreading import Node, spread
from ehr.metadata.labels.value_sets import AddedCode, ValueSetError, read_value_set
from ehr.metadata.labels.vocabulary import Vocabulary

__all__ = [
    "CATEGORIES", "AddedCode", "Finding", "Marks", "Node", "Reading", "ValueSetError", "Vocabulary",
    "read_value_set", "spread",
]  # fmt: skip
