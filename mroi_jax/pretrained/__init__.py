"""Fetches, checks and converts pretrained weights."""
