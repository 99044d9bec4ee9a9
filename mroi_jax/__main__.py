"""Lets `python -m mroi_jax` stand for `mroi`."""

from mroi_jax.cli.main import main

main()
