from tests.cli.conftest import mroi  # noqa: F401
