"""Runs the manual's examples, and follows its links."""

import importlib
import re
import shlex
from pathlib import Path

import pytest

from mws.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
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


def test_the_reference_names_what_exists():
    rows = re.findall(r"^\| `(mws\.[\w.]+)` \|.*\|(.*)\|$", prose(ROOT / "docs" / "api.md"), re.MULTILINE)
    names = [(module, name) for module, cell in rows for name in re.findall(r"`(\w+)`", cell)]
    assert len(names) > 50
    assert [
        (module, name) for module, name in names if not hasattr(importlib.import_module(module), name)
    ] == []
