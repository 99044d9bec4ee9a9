"""One absl script for each table in docs/results.md. Run them as `python -m experiments.NAME`."""
