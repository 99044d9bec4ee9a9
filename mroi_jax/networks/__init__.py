"""Flax Linen modules that return their layers by name."""
