"""Tests and times the package on a GPU that may have no network."""
