"""Datasets, the query builder, releases and budgets."""
