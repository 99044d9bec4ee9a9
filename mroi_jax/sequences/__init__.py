"""Answers that draw on neighbouring frames: following a route, and finding loops."""
