"""Imports run one way: a module may import its own part of the package, and the layers below."""

import ast
import graphlib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "mws"
LAYERS = [
    {"__main__", "__init__"},
    {"cli", "sklearn"},
    {"api"},
    {"result"},
    {"model"},
    {"validation"},
    {"report"},
    {"storage", "space"},
    {"study"},
    {"committee", "views"},
    {"bottleneck", "compute"},
    {"core", "data", "sweep"},
    {"settings", "outputs"},
    {"errors", "_lazy", "_version"},
]
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports_of(module):
    """Returns every module that it imports: at the top, inside a function, or only for type checking."""
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in MODULES else node.module for name in names}
    return found


def part_of(module):
    return [*module.split("."), "__init__"][1]


def imports_by(part):
    return {(module, other) for module in MODULES if part_of(module) == part for other in imports_of(module)}


def test_every_part_has_a_layer():
    assert set(map(part_of, MODULES)) == set(DEPTH)


@pytest.mark.parametrize("part", sorted(DEPTH))
def test_imports_run_one_way(part):
    ours = [(module, other, part_of(other)) for module, other in imports_by(part) if other in MODULES]
    assert [found for found in ours if found[2] != part and DEPTH[found[2]] <= DEPTH[part]] == []


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: imports_of(module) & set(MODULES) for module in MODULES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(MODULES)


@pytest.mark.parametrize("part", sorted(DEPTH))
def test_libraries_stay_where_they_belong(part):
    libraries = {other.split(".")[0] for _, other in imports_by(part)}
    homes = {"sklearn": "sklearn", "absl": "cli", "experiments": None, "nilearn": None}
    forbidden = {library for library, home in homes.items() if home != part}
    assert not libraries & (forbidden | ({"jax", "optax", "chex"} if part == "data" else set()))
