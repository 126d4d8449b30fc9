"""Imports run one way: a module may import its own part of the package, and the layers below."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "mws"
LAYERS = [
    {"__main__", "__init__"},
    {"cli", "sklearn"},
    {"api", "growth", "report", "result", "storage"},
    {"model", "space"},
    {"study"},
    {"compute"},
    {"bottleneck", "core", "data", "sweep"},
    {"errors", "settings"},
]
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}
# Within a layer, too, the way is fixed.
SIDEWAYS = {
    ("__main__", "__init__"),
    ("api", "growth"),
    ("api", "result"),
    ("report", "result"),
    ("report", "storage"),
    ("bottleneck", "core"),
    ("settings", "errors"),
}
# Methods that exist for the user's convenience, and import what does the work when they are called.
CONVENIENCES = {
    ("model", "update", "api"),
    ("model", "save", "storage"),
    *(("result", method, "report") for method in ("summary", "figures", "save", "__repr__", "_repr_html_")),
}


def imports(node, function=None):
    """Yields each imported name, with the function that imports it."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, function) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "imports are absolute"
        yield from ((f"{node.module}.{alias.name}", function) for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child, node.name if isinstance(node, ast.FunctionDef) else function)


def imports_of(part):
    paths = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    assert paths
    return [found for path in paths for found in imports(ast.parse(path.read_text("utf-8")))]


def test_every_part_has_a_layer():
    assert {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")} == set(
        DEPTH
    )


@pytest.mark.parametrize("part", sorted(DEPTH))
def test_imports_run_one_way(part):
    def allowed(other, function):
        listed = (part, other) in SIDEWAYS or (part, function, other) in CONVENIENCES
        return other == part or DEPTH.get(other, -1) > DEPTH[part] or listed

    ours = [(name, function) for name, function in imports_of(part) if name.startswith("mws.")]
    assert [found for found in ours if not allowed(found[0].split(".")[1], found[1])] == []


@pytest.mark.parametrize("part", sorted(DEPTH))
def test_libraries_stay_where_they_belong(part):
    libraries = {name.split(".")[0] for name, _ in imports_of(part)}
    homes = {"sklearn": "sklearn", "absl": "cli", "experiments": None, "nilearn": None}
    forbidden = {library for library, home in homes.items() if home != part}
    assert not libraries & (forbidden | ({"jax", "optax", "chex"} if part == "data" else set()))
