"""Sets the untuned default beside tuned scikit-learn models, on the same folds.

python -m experiments.accuracy --out DIR [--data FOLDER] [--only NAME] [--ablate] [--peers=false]

Finished rows are kept in DIR/rows, and reused until their data or the code behind them changes.
"""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from absl import app, flags, logging

import mws
from experiments.accuracy import measures, peers, tables
from experiments.accuracy.ablation import measure_ablation
from experiments.accuracy.cache import cached
from experiments.accuracy.tasks import Task, stored_tasks, synthetic_tasks
from mws.data.writing import write_table

_OUT = flags.DEFINE_string("out", None, "Folder for the tables and the figure.", required=True)
_DATA = flags.DEFINE_string("data", None, "A folder of NAME.npz, with x, y, and optional groups and folds.")
_ONLY = flags.DEFINE_multi_string("only", [], "A set or a synthetic family to run; repeatable.")
_ABLATE = flags.DEFINE_bool("ablate", False, "Also leave out each member and view.")
_PEERS = flags.DEFINE_bool("peers", True, "Run the scikit-learn models.")
_SEED = flags.DEFINE_integer("seed", 1000, "The first seed of the synthetic families.", lower_bound=0)
_DRAWS = flags.DEFINE_integer("draws", 2, "Studies drawn from each family.", lower_bound=1)
_JOBS = flags.DEFINE_integer("jobs", -1, "Processes for the peers; -1 is one for each core.")


def main(_: Sequence[str]) -> None:
    out, only = Path(_OUT.value), [name for names in _ONLY.value for name in names.split(",")]
    seeds = range(_SEED.value, _SEED.value + _DRAWS.value)
    try:
        tasks = list(stored_tasks(Path(_DATA.value), only) if _DATA.value else synthetic_tasks(seeds, only))
    except mws.InputError as error:
        raise app.UsageError(str(error), exitcode=2) from error
    (out / "rows").mkdir(parents=True, exist_ok=True)
    package = Path(mws.__file__).parent
    sources = [file for folder in (package, Path(__file__).parent) for file in sorted(folder.rglob("*.py"))]
    our_code = [file.read_bytes() for file in sources]
    peer_code = Path(peers.__file__).read_bytes()

    def kept(
        task: Task, part: str, code: object, measure: Callable[..., measures.Measures]
    ) -> measures.Measures:
        return cached(out / "rows" / f"{task.name}.{part}.json", (task, code), lambda: measure(task))

    rows, measure_peers = [], functools.partial(measures.measure_peers, jobs=_JOBS.value)
    for task in tasks:
        theirs = kept(task, "peers", peer_code, measure_peers) if _PEERS.value else {}
        ours = kept(task, "mws", our_code, measures.measure_default)[measures.OURS]
        ablate = _ABLATE.value and task.kind in ("regression", "classification")
        ablation = kept(task, "ablation", our_code, measure_ablation) if ablate else {}
        rows.append(tables.Row(task, ours, theirs, ablation))
        logging.info("%s: error %.3f", task.name, ours["error"])

    tidy = [
        (row.task.name, row.task.kind, model, measure, value)
        for row in rows
        for model, scores in ({measures.OURS: row.ours} | row.peers | row.ablation).items()
        for measure, value in scores.items()
    ]
    names = ("set", "task", "model", "measure", "value")
    write_table(out / "accuracy.csv", dict(zip(names, zip(*tidy, strict=True), strict=True)))
    (out / "accuracy.md").write_text(text := tables.report(rows), "utf-8")
    tables.draw(rows, out / "accuracy.png")
    print(text)


if __name__ == "__main__":
    app.run(main)
