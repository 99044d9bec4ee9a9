"""Starts the command, both as `mroi` and as `python -m mroi_jax`."""

from mroi_jax.cli import signals


def main() -> None:
    signals.exit_at_once()  # Before the imports, in which Ctrl-C would print a traceback.
    import mroi_jax.cli.main

    mroi_jax.cli.main.main()


if __name__ == "__main__":
    main()
