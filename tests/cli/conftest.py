import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from mws.cli.main import main
from mws.data.writing import write_table


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def _call(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def cli(*arguments, status=0):
        capsys.readouterr()
        outcome = Outcome(_call(*arguments), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return cli


@pytest.fixture
def refused(cli):
    """Returns the message of a command that must fail as bad input does."""

    def refused(*arguments):
        message = cli(*arguments, status=2).err
        assert message.startswith("mws: ") and len(message.splitlines()) <= 2
        return message

    return refused


@pytest.fixture
def quick_fit(cli):
    def quick_fit(table, *flags, out="run", status=0):
        return cli("fit", table, "--out", out, "--method=linear", "--permutations=0", *flags, status=status)

    return quick_fit


@pytest.fixture(scope="session")
def study():
    """The columns of a table: 24 samples in 4 batches, with several labels and 30 wavelengths."""
    rng = np.random.default_rng(0)
    fat, water, age = rng.normal(size=(3, 24))
    x = np.column_stack([fat, water, age]) @ rng.normal(size=(3, 30)) + 0.1 * rng.normal(size=(24, 30))
    return {
        "sample": np.array([f"s{row}" for row in range(24)]),
        "batch": np.repeat(list("abcd"), 6),
        "kind": np.array(["lean", "middle", "rich"])[np.argsort(np.argsort(fat)) // 8],
        "fat": fat,
        "water": water,
        "age": age,
    } | {str(900 + 2 * column): x[:, column] for column in range(30)}


@pytest.fixture(scope="session")
def x(study):
    return np.column_stack([values for name, values in study.items() if name.isdigit()])


@pytest.fixture(scope="session")
def table(study, tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "spectra.csv"
    write_table(path, study)
    return path


@pytest.fixture(scope="session")
def run(table):
    """A finished run, which no test may change."""
    folder = table.with_name("run")
    flags = ["--target=fat", "--groups=batch", "--method=linear", "--permutations=99"]
    assert _call("fit", table, "--out", folder, *flags) == 0
    return folder


@pytest.fixture
def columns():
    """Reads a CSV file as columns, of numbers where they all are."""

    def parsed(cells):
        try:
            return np.array(cells, float)
        except ValueError:
            return list(cells)

    def columns(path):
        with Path(path).open(newline="", encoding="utf-8") as file:
            return {name: parsed(cells) for name, *cells in zip(*csv.reader(file), strict=True)}

    return columns
