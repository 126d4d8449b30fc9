"""Times mws and its peers side by side, on the same cores.

python -m experiments.benchmark --out DIR [--only GROUP ...] [--quick] [--release CHECKOUT]

Each group runs in a process of its own. The tables also hold the groups that earlier runs left in DIR.
"""

import importlib.metadata
import json
import multiprocessing
import os
import platform
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import joblib
from absl import app, flags

from experiments.benchmark.release import RELEASE_VARIABLE
from experiments.benchmark.timer import time_group
from experiments.markdown import markdown_table
from mws.data.writing import write_table

GROUPS = (
    "commands",
    "products",
    "nets",
    "permutations",
    "reading",
    "training",
    "sweeps",
    "parts",
    "wide",
    "scale",
    "release",
)
_COLUMNS = {
    "group": "Group",
    "job": "Job",
    "seconds": "mws, s",
    "peer": "Peer",
    "peer_seconds": "Peer, s",
    "ratio": "Ratio",
    "target": "Target",
    "outcome": "Outcome",
    "peak_mb": "mws, MB",
    "peer_peak_mb": "Peer, MB",
    "note": "Note",
}
_KEY = (
    "Times are medians, and the ratio is the peer's over ours. Memory is the peak of anonymous pages in the "
    "main process; where both sides share a process, it includes their data and what earlier jobs left."
)
_OUT = flags.DEFINE_string("out", None, "Folder for the tables.", required=True)
_ONLY = flags.DEFINE_multi_enum("only", [], GROUPS, "Groups to run. By default, all.")
_QUICK = flags.DEFINE_bool("quick", False, "Shrink every size, to check that the cases run.")


_RELEASE = flags.DEFINE_string("release", None, "A checkout of another version, for the group 'release'.")


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else []
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    packages = ("massive-weight-sharing", "jax", "numpy", "scipy", "scikit-learn", "nilearn")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    return (
        f"{models[0] if models else platform.machine()}, {joblib.cpu_count()} cores, {memory:.0f} GB, "
        f"{platform.system()}. Python {platform.python_version()}, {versions}."
    )


def _run_group(group: str, log: Path) -> None:
    log.write_text("")
    with tempfile.TemporaryDirectory(prefix="mws-benchmark-") as folder:
        process = multiprocessing.get_context("spawn").Process(
            target=time_group, args=(group, Path(folder), _QUICK.value, log)
        )
        process.start()
        process.join()
    if process.exitcode:
        row = {"job": "The rest of the group", "outcome": "failed", "note": f"exit status {process.exitcode}"}
        log.write_text(f"{log.read_text()}{json.dumps(row)}\n")


def main(arguments: Sequence[str]) -> int:
    """Returns 1 if a case could not run. A missed target is a result, not a failure."""
    chosen, out = [*_ONLY.value, *arguments[1:]] or GROUPS, Path(_OUT.value)
    if unknown := sorted(set(chosen) - set(GROUPS)):
        raise app.UsageError(
            f"There is no group {unknown[0]!r}. Choose from {', '.join(GROUPS)}.", exitcode=2
        )
    if _RELEASE.value:
        os.environ[RELEASE_VARIABLE] = str(Path(_RELEASE.value).resolve())
    logs = {group: out / ("quick" if _QUICK.value else "groups") / f"{group}.jsonl" for group in GROUPS}
    for group in chosen:
        logs[group].parent.mkdir(parents=True, exist_ok=True)
        _run_group(group, logs[group])

    rows = [
        {"group": group} | json.loads(line)
        for group, log in logs.items()
        if log.exists()
        for line in log.read_text().splitlines()
    ]
    write_table(out / "benchmark.csv", {name: [row.get(name) for row in rows] for name in _COLUMNS})
    table = markdown_table(
        [{title: row.get(name) for name, title in _COLUMNS.items()} for row in rows], ".4g"
    )
    warning = " These are --quick sizes, at which the targets mean nothing." * _QUICK.value
    (out / "benchmark.md").write_text(text := f"{describe_machine()}\n\n{_KEY}{warning}\n\n{table}", "utf-8")
    print(f"\n{text}")
    return int(any(row["outcome"] == "failed" for row in rows if row["group"] in chosen))


if __name__ == "__main__":
    app.run(main)
