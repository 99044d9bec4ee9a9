"""Reads a method as it is typed: `[NAME=]RECIPE` or `NAME=MAP.npy,QUERIES.npy`, then settings."""

import contextlib
import dataclasses
import json
import os
import re
from typing import Any

from mroi_jax.errors import MroiError
from mroi_jax.extraction.presets import RECIPES

_SETTING = re.compile(r",\s*([a-z_]+)\s*=")
_DESCRIPTOR_SUFFIX = r"\.(?:npy|npz|h5|hdf5)"
_FILES = re.compile(
    rf"(.+?{_DESCRIPTOR_SUFFIX})(?:\s*,\s*(.+{_DESCRIPTOR_SUFFIX}))?", re.IGNORECASE | re.DOTALL
)
_PATH_SETTINGS = ("weights", "bing_model", "scene_classifier")
_ARRAY_SETTINGS = ("projection", "position_bias")
_FORMS = "write RECIPE, NAME=RECIPE,SETTING=VALUE or NAME=MAP.npy,QUERIES.npy"


@dataclasses.dataclass(frozen=True)
class Wanted:
    """A method that has yet to be loaded.

    Attributes:
        what: A recipe or its name, an extractor, or the descriptors of the map and the queries.
        settings: Keywords of `load_extractor`.
    """

    name: str
    what: Any
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)


def parse_method(text: str) -> Wanted:
    """A method without a name is called by its whole text."""
    text = text.strip()
    name, _, rest = text[1:].partition("=")
    name = text[:1] + name  # Its first character may be "=" too.
    starts_with_recipe = "," in name and name.split(",")[0].strip() in RECIPES
    has_name = rest and not starts_with_recipe
    return parse_definition(name.strip(), rest) if has_name else parse_definition(text, text)


def parse_definition(name: str, text: str) -> Wanted:
    """Reads what follows a method's name."""
    head, *parts = (part.strip() for part in _SETTING.split(text))
    settings = {key: _value(key, x) for key, x in zip(parts[::2], parts[1::2], strict=True)}
    if len(settings) < len(parts) // 2:
        raise MroiError(f"the method {name} has a setting twice; give each once")
    if files := _FILES.fullmatch(head):
        if files[2] is None:
            raise MroiError(f"the method {name} has one file of descriptors, not two; {_FORMS}")
        return Wanted(name, tuple(map(os.path.expanduser, files.groups())), settings)
    if head not in RECIPES:
        raise MroiError(
            f"the method {name} is no recipe and no pair of descriptor files; {_FORMS}, "
            f"with a recipe from {', '.join(RECIPES)}"
        )
    return Wanted(name, head, settings)


def _value(setting: str, text: str) -> object:
    if not text:
        raise MroiError(f"the setting {setting} has no value; write {setting}=VALUE")
    if setting in _ARRAY_SETTINGS:
        raise MroiError(
            f"{setting} takes an array; save an extractor that has it, and use weights="
        )
    if setting in _PATH_SETTINGS:
        return os.path.expanduser(text)  # No shell does that in the middle of a word.
    if setting == "layers":
        return tuple(text.replace(",", " ").split())
    if size := re.fullmatch(r"([0-9]+)\s*[xX]\s*([0-9]+)", text):
        return int(size[1]), int(size[2])
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads("null" if text.lower() == "none" else text.lower())
    return text
