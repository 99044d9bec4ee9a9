"""Imports point one way, also those inside functions."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def imports():
    """For each module of the package, the modules that it imports."""
    files = {".".join(x.relative_to(ROOT).with_suffix("").parts): x for x in sources()}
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
    return (ROOT / "mroi_jax").rglob("*.py")


def test_a_package_imports_only_those_above_it_in_the_build_notes():
    notes = (ROOT / "BUILD_NOTES.md").read_text(encoding="utf-8")
    table = notes.partition("| Package | Job |")[2].partition("\n\n")[0]
    order = [*re.findall(r"^\| `(\w+)(?:\.py)?` \|", table, re.MULTILINE), "__init__", "__main__"]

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


def test_the_package_needs_no_peer_and_nothing_private_of_jax():
    banned = r"(experiments|tests|torch|faiss|transformers|sklearn|jax\.(_src|core|experimental))\b"
    found = [
        (module, x) for module, others in imports().items() for x in others if re.match(banned, x)
    ]
    # JAX documents this one, and has no other way to keep a compiled program.
    assert found == [("mroi_jax.programs", "jax.experimental.serialize_executable")]
