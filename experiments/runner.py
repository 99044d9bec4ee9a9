"""Runs an experiment, and records its tables and plots with the settings that made them.

In `--output`, NAME.md gets the tables, NAME.json the same with the versions and the flags that it
obeys, and NAME*.png the plots. Any other flag is refused before the work starts.
"""

import importlib.metadata
import json
import os
import platform
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import jax
from absl import app, flags, logging

from mroi_jax import MroiError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OUTPUT = flags.DEFINE_string("output", "results", "The folder for tables, plots and JSON.")
QUICK = flags.DEFINE_bool("quick", False, "Run a small part, to check that the script works.")

Value = TypeVar("Value")
Flags = Iterable[flags.FlagHolder[Any]]

_PACKAGES = ("mroi-jax", "jax", "jaxlib", "flax", "numpy")

_tables: list[dict[str, Any]] = []
_markdown: list[str] = []


def say(text: str) -> None:
    """Prints a paragraph, and adds it to the Markdown file, which so outlives a crash."""
    _markdown.append(text)
    path(".md").write_text("\n\n".join(_markdown) + "\n", encoding="utf-8")
    print(f"{text}\n", flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Prints and records a table. The JSON keeps floats whole; the text rounds them."""
    rows = list(rows)
    _tables.append({"title": title, "columns": list(header), "rows": rows})
    if title:
        say(title)
    lines = (header, ["---"] * len(header), *rows)
    say("\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines))


def figure(rows: int = 1, columns: int = 1, size: float = 4) -> tuple["Figure", list[Any]]:
    """A figure and its axes, row by row."""
    from matplotlib.figure import Figure

    drawn = Figure(figsize=(1.2 * size * columns, size * rows), layout="constrained")
    return drawn, list(drawn.subplots(rows, columns, squeeze=False).flat)


def path(ending: str) -> Path:
    """Where this experiment's file with that ending goes."""
    return Path(OUTPUT.value, _name() + ending)


def save(drawn: "Figure") -> None:
    drawn.savefig(path(".png"), dpi=120)


def verdict(is_met: object) -> str:
    return "met" if is_met else "MISSED"


def machine(*packages: str) -> str:
    """The device and the versions, in one line."""
    return ", ".join([_device(), *map(" ".join, _versions(packages).items())])


def unless_quick(flag: flags.FlagHolder[Value], quick: Value) -> Value:
    """A flag's value. In quick mode its default is `quick`."""
    return quick if QUICK.value and not flag.present else flag.value


def run(
    main: Callable[[], None],
    *packages: str,
    obeys: Callable[[], Flags] | None = None,
    ignores: Callable[[], Flags] = tuple,
) -> None:
    """Parses the flags and calls `main`. `packages` are peers whose versions matter.

    An experiment obeys --output and the flags of its own script or package. Both functions are
    called once the flags are parsed, so their answers may depend on those.

    Args:
        obeys: Gives the flags of other modules that it obeys too. By default, all of them.
        ignores: Gives those of its own flags that the others leave without effect.
    """

    def recorded(argv: list[str]) -> None:
        if argv[1:]:
            raise app.UsageError(f"unexpected argument {argv[1]}")
        try:
            settings = _obeyed_settings(obeys, ignores)
            Path(OUTPUT.value).mkdir(parents=True, exist_ok=True)
            say(machine(*packages))
            if QUICK.value:
                say("Quick mode: these figures show only that the script runs.")
            main()
        except (MroiError, OSError) as error:
            sys.exit(f"{_name()}: {error}")
        facts = {
            "device": _device(),
            "versions": _versions(packages),
            "settings": settings,
            "tables": _tables,
        }
        path(".json").write_text(json.dumps(facts, indent=1, default=_plain), encoding="utf-8")

    flags.override_value(logging.VERBOSITY, logging.WARNING)
    app.run(recorded)


def _name() -> str:
    script = Path(sys.argv[0])
    return script.parent.name if script.stem == "__main__" else script.stem


def _device() -> str:
    return f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores"


def _versions(packages: Sequence[str]) -> dict[str, str]:
    found = {name: _version(name) for name in (*_PACKAGES, *packages)}
    return {"python": platform.python_version()} | found


def _version(package: str) -> str:
    return next((x.version for x in importlib.metadata.distributions(name=package)), "unknown")


def _obeyed_settings(
    obeys: Callable[[], Flags] | None, ignores: Callable[[], Flags]
) -> dict[str, object]:
    """The values of the flags that take effect. Raises if any other was given."""
    script, by_module = sys.modules["__main__"], flags.FLAGS.flags_by_module_dict()
    package = f"{script.__package__}." if Path(sys.argv[0]).stem == "__main__" else None
    defined: dict[str, flags.Flag[Any]] = {}
    obeyed = {OUTPUT.name, *(flag.name for flag in (obeys or tuple)())}
    for module, some in by_module.items():
        if module == sys.argv[0] or module.startswith("experiments"):
            defined |= {flag.name: flag for flag in some}
            if obeys is None or module == sys.argv[0] or (package and module.startswith(package)):
                obeyed |= {flag.name for flag in some}
    obeyed -= {flag.name for flag in ignores()}
    if ignored := [f"--{x}" for x, flag in defined.items() if flag.present and x not in obeyed]:
        raise MroiError(
            f"this run would ignore {', '.join(ignored)}; leave that out. "
            f"It obeys {', '.join(f'--{name}' for name in sorted(obeyed))}"
        )
    return {name: flag.value for name, flag in defined.items() if name in obeyed}


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "" if value is None else str(value)


def _plain(value: Any) -> object:
    return value.item() if hasattr(value, "item") else getattr(value, "__dict__", str(value))
