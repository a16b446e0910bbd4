"""Sensitivity labels: what a resource says by itself, and how that spreads through a chart."""

from ehr.metadata.labels.marks import CATEGORIES, Marks
from ehr.metadata.labels.spreading import Node, spread
from ehr.metadata.labels.value_sets import AddedCode, ValueSetError, read_value_set
from ehr.metadata.labels.vocabulary import Vocabulary

__all__ = ["CATEGORIES", "AddedCode", "Marks", "Node", "ValueSetError", "Vocabulary", "read_value_set", "spread"]
