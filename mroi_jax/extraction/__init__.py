"""Recipes, and the extractor that turns frames into features."""
