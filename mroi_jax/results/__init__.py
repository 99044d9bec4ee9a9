"""Matches, and the files that carry them: CSV, GeoJSON and lists of image pairs."""
