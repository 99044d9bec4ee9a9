"""The map file: its schema, and how it is read and edited. All SQL is in this package."""
