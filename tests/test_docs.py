"""Runs the manual's examples, and follows its links."""

import doctest
import importlib
import inspect
import re
import shlex
from pathlib import Path

import pytest

from mws.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^(<!-- tested -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("```python|<!-- tested", page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_examples_run(page, scratch):
    """Every python block runs, and the mws lines of each sh block that follows the comment `tested`."""
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    blocks = list(FENCE.finditer(text))
    assert text.count("<!-- tested -->") == sum(bool(block[1]) and block[2] == "sh" for block in blocks)
    for block in blocks:
        tested, language, code = block.groups()
        if language == "python":
            lines_above = "\n" * text.count("\n", 0, block.start(3))  # so that tracebacks point into the page
            exec(compile(lines_above + code, str(page), "exec"), namespace)
        elif tested:
            commands = [line for line in code.replace("\\\n", " ").splitlines() if line.startswith("mws ")]
            assert commands
            for command in commands:
                assert main(shlex.split(command, comments=True)[1:]) == 0, command


@pytest.mark.parametrize("page", sorted({*PAGES, *ROOT.glob("*.md")}), ids=lambda page: page.name)
def test_relative_links_resolve(page):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or target.suffix != ".md" or anchor in anchors(target))

    links = re.findall(r'(?:\]\(|src=")([^)"\s]+)', re.sub(r"`[^`\n]*`", "", prose(page)))
    assert [link for link in links if ":" not in link and not resolves(link)] == []


EXPORTS = [
    (f"{module.__name__}.{name}", getattr(module, name))
    for module in map(
        importlib.import_module, ["mws", "mws.core", "mws.committee", "mws.bottleneck", "mws.sweep"]
    )
    for name in module.__all__
    if callable(getattr(module, name)) and getattr(module, name).__module__.startswith("mws")
]


def test_every_exported_function_describes_its_arguments_and_its_result():
    functions = [(name, value) for name, value in EXPORTS if not inspect.isclass(value)]
    lacking = [
        (name, part)
        for name, function in functions
        for part in [*inspect.signature(function).parameters, "Returns"]
        if f"{part}:" not in function.__doc__
        and (part != "Returns" or inspect.signature(function).return_annotation is not None)
    ]
    assert len(functions) > 80 and lacking == []


@pytest.mark.parametrize(
    "module",
    [
        path.relative_to(ROOT).as_posix()
        for path in sorted(ROOT.glob("mws/**/*.py"))
        if ">>>" in path.read_text("utf-8")
    ],
)
def test_docstring_examples_run(module, scratch):
    failed, tried = doctest.testmod(importlib.import_module(module.removesuffix(".py").replace("/", ".")))
    assert tried and not failed
