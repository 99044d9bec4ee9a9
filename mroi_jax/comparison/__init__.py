"""Runs several methods on one map and its queries, and sets their figures side by side."""
