"""Writes a comparison's files into a folder."""

import json
import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TextIO

from mroi_jax.atomic import replacing
from mroi_jax.comparison import plots, tables
from mroi_jax.comparison.results import Comparison
from mroi_jax.errors import MroiError


def _write_markdown(comparison: Comparison, stream: TextIO) -> None:
    stream.write(tables.to_markdown(comparison))


def _write_settings(comparison: Comparison, stream: TextIO) -> None:
    methods = {name: method.settings for name, method in comparison.methods.items()}
    json.dump({**comparison.settings, "methods": methods}, stream, indent=2, default=str)
    stream.write("\n")


_TEXTS: dict[str, Callable[[Comparison, TextIO], None]] = {
    "table.md": _write_markdown,
    "table.csv": tables.write_figures,
    "curves.csv": tables.write_curves,
    "differences.csv": tables.write_differences,
    "settings.json": _write_settings,
}
_PLOTS = {"curves.png": plots.draw_curves, "recall_time.png": plots.draw_recall_against_time}


def check_folder(folder: Path, inputs: Iterable[object]) -> None:
    """Refuses a folder that cannot be written, or in which the files would spoil an input."""
    nearest = next(x for x in (folder, *folder.absolute().parents) if os.path.lexists(x))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise MroiError(f"{nearest} is not a folder that can be written; choose another --output")
    files = [(folder / name).resolve() for name in (*_TEXTS, *_PLOTS)]
    for file in filter(Path.is_dir, files):
        raise MroiError(f"{file} is a folder; choose another --output")
    for path in (Path(x).resolve() for x in inputs if isinstance(x, str | os.PathLike)):
        if path in files:
            raise MroiError(f"--output would replace the input {path}; choose another folder")
        if folder.resolve().is_relative_to(path):
            raise MroiError(
                f"--output lies in the source {path}, where its plots would be taken for frames; "
                "choose another folder"
            )


def save(comparison: Comparison, folder: Path) -> None:
    """Each file replaces that of an earlier comparison once it is whole."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, write in _TEXTS.items():
        with (
            replacing(folder / name) as draft,
            draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
        ):
            write(comparison, stream)
    for name, draw in _PLOTS.items():
        with replacing(folder / name) as draft, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # Its number still identifies a label.
            draw(comparison).savefig(draft, format="png")
