"""The `mroi` command."""
