"""A sample sheet decides which columns are examples."""

import numpy as np
import pytest

from mws import InputError
from mws.data import read

IDS = [f"S{number:02}" for number in range(1, 13)]
ORDER = np.random.default_rng(0).permutation(12)
Y = np.arange(12) + 0.5


@pytest.fixture
def sheet(write):
    return lambda ids: write([["sample", "y"], *([ids[row], Y[row]] for row in ORDER)], "sheet.csv")


@pytest.mark.parametrize("members", [1, 200])
def test_one_block_of_columns_among_several(write, sheet, x, members):
    header = [
        "Protein IDs",
        "Counts",
        "Score",
        *(f"{b} {i}" for b in ("Peptides", "Intensity", "LFQ intensity") for i in IDS),
    ]
    rows = [
        [f"P{i}" + ";Q" * members, "5;" * members, 7.5 * i, *x[:, i] + 2, *x[:, i] + 1, *x[:, i], i]
        for i in range(10)
    ]
    path = write([[*header, "id"], *rows], "groups.txt", "\t")
    data = read(path, labels=sheet([f"LFQ intensity {name}" for name in IDS]), target="y")
    np.testing.assert_array_equal(data.x, x)
    np.testing.assert_array_equal(data.y, Y)
    assert "not examples: 'Counts', 'Score', 'Peptides S01'" in " ".join(data.notes)
    with pytest.raises(InputError, match="several columns"):
        read(path, labels=sheet(IDS), target="y")
    np.testing.assert_array_equal(read(path, labels=sheet(IDS), target="y", ignore="Pep*,Int*").x, x)


@pytest.mark.parametrize(
    ("column", "row"),
    [
        ("/data/aligned/{}.bam", "{}"),
        ("C:\\runs\\{}.sorted.bam", "{}"),
        ("star/{}/Aligned.out.bam", "{}"),
        ("{}_L001.fastq.gz", "{}"),
        ("{}_counts", "{}"),
        ("{}", "raw/{}.CEL"),
        ("/data/{}.bam", "{}.bam"),
    ],
)
def test_samples_named_by_their_files(write, sheet, x, column, row):
    header = ["Geneid", "Chr", "Start", "Strand", "Length", "GC", *map(column.format, IDS)]
    rows = [[100 + 7 * i, 3, i * 1000, "+", 700, 0.4, *x[:, i]] for i in range(10)]
    path = write(["# Program:counter v2", header, *rows], "counts.txt", "\t")
    data = read(path, labels=sheet(list(map(row.format, IDS))), target="y")
    np.testing.assert_array_equal(data.x, x)
    np.testing.assert_array_equal(data.y, Y)
    assert data.layout.names[1] == "107"


@pytest.mark.parametrize(
    ("ids", "extra"),
    [
        (IDS, "S13"),
        (IDS, "S1O"),
        ([f"TCGA-A{letter}-01" for letter in "BCDEFGHIJKLM"], "TCGA-XY-01"),
        ([f"/data/{name}.bam" for name in IDS], "/data/S100.bam"),
    ],
)
def test_an_unlisted_column_named_like_the_samples_is_an_error(write, sheet, x, ids, extra):
    path = write([["gene", *ids, extra], *([f"g{i}", *x[:, i], i / 3] for i in range(10))])
    with pytest.raises(InputError, match=f"do not list '{extra}'"):
        read(path, labels=sheet(ids), target="y")
    np.testing.assert_array_equal(read(path, labels=sheet(ids), target="y", ignore=extra).x, x)


@pytest.mark.parametrize("cells", ["0 1 " * 6, "ill well " * 6, "a b " * 6])
def test_a_cls_file_labels_the_columns_in_order(write, x, cells):
    path = write([["gene", *IDS], *([f"g{i}", *x[:, i]] for i in range(10))])
    labels = write(["12 2 1", "# ill well", cells], "a.cls")
    for target in ((), "status"):
        data = read(path, labels=labels, target=target, transpose=True)
        assert data.y.tolist() == ["ill", "well"] * 6
