import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mws
from mws.cli.main import COMMANDS
from mws.committee import MEMBERS
from mws.settings import METHODS
from mws.views.view import VIEWS

FIT = ["fit", "TABLE", "--target", "fat", "--out", "run"]
PREDICT = ["predict", "MODEL", "TABLE", "--out", "new.csv"]


def test_version_and_help(cli):
    assert cli("--version").out == f"mws {mws.__version__}\n"
    assert all(name in cli().out for name in COMMANDS)
    assert cli("help", "fit").out == cli("fit", "-h").out


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_documented(cli, command):
    page = (Path(__file__).parents[2] / "docs" / "commands.md").read_text("utf-8")
    flags = re.findall(r"^  (--[\w-]+)", cli(command, "--help").out, re.MULTILINE)
    assert flags and f"## mws {command}" in page
    assert [flag for flag in flags if not re.search(rf"^\|.*`{flag}[` ].*\|.*\|", page, re.MULTILINE)] == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train"], "no command 'train'"),
        (["fit", "TABLE", "--target", "fat"], "--out is missing"),
        (["fit", "--target", "fat", "--out", "run"], "one table, not none"),
        (["fit", "absent.csv", "--target", "fat", "--out", "run"], "absent.csv"),
        (["fit", "TABLE", "--out", "run"], "--target"),
        (["fit", "TABLE", "--target", "protein", "--out", "run"], "protein"),
        ([*FIT, "--gruops", "batch"], "gruops"),
        ([*FIT, "--groups"], "groups"),
        ([*FIT, "--groups=batch", "--groups=kind"], "one column"),
        ([*FIT, "--method", "forest"], "committee"),
        ([*FIT, "--permutations", "many"], "permutations"),
        ([*FIT, "--permutations", "-1"], "zero or more"),
        ([*FIT, "--screen", "false"], "--flag=false"),
        ([*FIT, "--screen=maybe"], "screen"),
        ([*FIT, "--smooth", "nan"], "--smooth"),
        ([*FIT, "--center_groups"], "needs groups"),
        ([*FIT, "--groups", "batch", "--where", "batch=a"], "one group"),
        ([*FIT, "--where", "sample=s1,s2"], "Too few examples"),
        ([*FIT, "--processes", "2"], "--coordinator"),
        ([*FIT, "--coordinator", "127.0.0.1"], "HOST:PORT"),
        ([*FIT, "--flagfile", "absent"], "flagfile"),
        ([*FIT, "--out", "TABLE"], "not a writable folder"),
        ([*FIT, "--out", "x" * 300], "too long"),
        (["demo", "TABLE", "--out", "run"], "own scans"),
        (["predict", "MODEL", "--out", "new.csv"], "a table or some images"),
        (["predict", "TABLE", "MODEL", "--out", "new.csv"], "not an mws model"),
        (["predict", "absent.npz", "TABLE", "--out", "new.csv"], "no model file"),
        (["predict", "MODEL", "*.nii", "--out", "new.csv"], "No files match"),
        ([*PREDICT, "--coverage", "90"], "--coverage is 90"),
        ([*PREDICT, "--level", "nan"], "--level is nan"),
        ([*PREDICT, "--mask", "brain.nii"], "mask"),
        ([*PREDICT, "--out", "."], "not an ordinary file"),
        ([*PREDICT, "--out", "MODEL", "--overwrite"], "is an input"),
        (["update", "MODEL", "TABLE", "--out", "MODEL"], "--overwrite"),
        (["update", "MODEL", "TABLE", "--out", "TABLE", "--overwrite"], "is an input"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(refused, table, run, tmp_path, arguments, cause):
    paths = {"TABLE": table, "MODEL": run / "model.npz"}
    assert cause in refused(*(paths.get(argument, argument) for argument in arguments))
    assert not list(tmp_path.iterdir())


def test_check_describes_the_study(cli, table):
    summary = json.loads(cli("check", table, "--target", "kind", "--groups", "batch", "--json").out)
    assert (summary["examples"], summary["inputs"], summary["folds"]) == (24, 30, 4)
    assert summary["task"] == "classification" and summary["ignored"] == ["fat", "water", "age"]
    assert "no target" in cli("check", table).out


def test_light_commands_import_no_jax(table, run, tmp_path):
    commands = [
        ["--help"],
        *([name, "--help"] for name in COMMANDS),
        ["predict", str(run / "model.npz"), str(table), "--out", str(tmp_path / "new.csv"), "--residuals"],
        ["check", str(table), "--target", "fat"],
    ]
    script = (
        "import sys; from mws.cli.main import main\n"
        f"assert not any(main(command) for command in {commands})\n"
        "sys.exit(' '.join({'jax', 'optax', 'scipy', 'matplotlib', 'sklearn'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_plain_terminal_and_a_closed_pipe_cause_no_traceback(table, tmp_path):
    (tmp_path / "t.csv").write_text(table.read_text().replace("fat", "脂肪"), "utf-8")
    command = [sys.executable, "-m", "mws", "check", tmp_path / "t.csv", "--encoding=utf-8"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}, timeout=60
    )
    assert done.returncode == 0 and rb"\u8102" in done.stdout

    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_every_choice_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "commands.md").read_text("utf-8")
    assert [name for name in (*METHODS, *VIEWS, *MEMBERS) if f"`{name}`" not in page] == []
