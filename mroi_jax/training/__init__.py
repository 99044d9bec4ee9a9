"""Trains the default recipe's heads, and the scene classifier."""
