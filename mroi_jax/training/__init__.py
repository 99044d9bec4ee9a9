"""Trains the scene classifier."""
