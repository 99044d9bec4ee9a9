"""Gives frames their times and positions, from tables, tracks and clocks."""
