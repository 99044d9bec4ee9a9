"""Imports point one way, also those inside functions."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

from mroi_jax.extraction.presets import RECIPES

ROOT = Path(__file__).parents[1]


def imports():
    """For each module of the package, the modules that it imports."""
    files = sources()
    found = {module: set() for module in files}
    for module, file in files.items():
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                found[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                found[module] |= {name if name in files else node.module for name in names}
    return found


def sources():
    """The file of each module of the package."""
    files = (ROOT / "mroi_jax").rglob("*.py")
    return {".".join(x.relative_to(ROOT).with_suffix("").parts): x for x in files}


def test_a_package_imports_only_those_above_it_in_the_build_notes():
    notes = (ROOT / "BUILD_NOTES.md").read_text(encoding="utf-8")
    table = notes.partition("| Package | Job |")[2].partition("\n\n")[0]
    order = [*re.findall(r"^\| `(\w+)(?:\.py)?` \|", table, re.MULTILINE), "__init__", "__main__"]
    assert set(order) == {module.split(".")[1] for module in sources()}

    def level(module):
        return order.index([*module.split("."), "__init__"][1])

    upwards = [
        (module, other)
        for module, others in imports().items()
        for other in others
        if other.split(".")[0] == "mroi_jax" and level(other) > level(module)
    ]
    assert upwards == []


def test_no_modules_import_each_other():
    graphlib.TopologicalSorter(imports()).prepare()  # Raises CycleError, which names them.


def test_only_mapfile_uses_sql():
    def runs_sql(file):
        calls = ("execute", "executemany", "executescript")
        nodes = ast.walk(ast.parse(file.read_bytes()))
        return any(isinstance(node, ast.Attribute) and node.attr in calls for node in nodes)

    importers = {module for module, others in imports().items() if "sqlite3" in others}
    users = importers | {module for module, file in sources().items() if runs_sql(file)}
    assert {module.split(".")[1] for module in users} == {"mapfile"}


def test_only_the_presets_and_the_old_format_name_a_method():
    """Search, storage, sequences and the report know methods only by their base class."""
    concrete = {type(recipe.method).__module__ for recipe in RECIPES.values()}
    # The package's own namespace exports the methods too.
    users = {module for module, others in imports().items() if others & {*concrete, "mroi_jax"}}
    # Training fits one method's heads, so it has to know that method.
    outside = {x for x in users if not x.startswith(("mroi_jax.methods.", "mroi_jax.training."))}
    # Descriptors from elsewhere have no preset, since their recipe follows from their length.
    recipes = {"mroi_jax.extraction.presets", "mroi_jax.extraction.given"}
    assert outside == {*recipes, "mroi_jax.mapfile.format_1"}


def test_the_package_needs_no_peer_and_nothing_private_of_jax():
    banned = r"(experiments|tests|torch|faiss|transformers|sklearn|jax\.(_src|core|experimental))\b"
    found = [
        (module, x) for module, others in imports().items() for x in others if re.match(banned, x)
    ]
    # JAX documents this one, and has no other way to keep a compiled program.
    assert found == [("mroi_jax.programs", "jax.experimental.serialize_executable")]


def test_whatever_reads_a_recipe_knows_every_method():
    """A program that calls only `check_map` or `merge_maps` never imports the presets."""
    script = "from mroi_jax.extraction.recipes import METHODS; print(*METHODS)"
    known = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert set(known) == {"descriptors"} | {recipe.method.name for recipe in RECIPES.values()}
