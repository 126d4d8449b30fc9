"""The rule for inputs, and the evidence that one of them is the target's twin."""

import numpy as np
import pandas as pd
import pytest

from mws import InputError
from mws.data import from_arrays, read

GENES = "TP53 BRCA1 EGFR MYC KRAS PTEN AKT1 SEPT2 GAPDH C1orf43".split()  # noqa: SIM905
OCTANE = [80.5 + i * 7 % 12 for i in range(12)]
WORDS = "Egfr Myc Ångström alanine glucose Lactic_acid lipid β-carotene NO BID ID2 AGER MAT1A".split()  # noqa: SIM905
STYLES = [
    "X-{n}",
    "X{n}",
    "{n}_at",
    "AFFX-{w}_5_at",
    "ENSG000{n}",
    "hsa-miR-{k}-3p",
    "PC({k}:1)",
    "rs{n}_A",
    "gene_{k}",
    "KRT{k}",
    "{w} {k}",
    "{w}",
]


def notes(data):
    return " ".join(data.notes)


def mixed_names(rng, count):
    """Runs of names in one style, numbered in order or at random."""
    names = []
    while len(names) < count:
        style, length = rng.choice(STYLES), rng.choice([1, 1, 3, 30])
        numbers = np.arange(length) + 11000 if rng.random() < 0.5 else rng.integers(10000, 99999, length)
        names += [style.format(n=n, k=n % 1000, w=rng.choice(WORDS)) for n in numbers]
    return list(dict.fromkeys(names))


@pytest.mark.parametrize("seed", [*range(150), 1414])
def test_no_input_is_lost_and_no_bookkeeping_is_kept(seed, write):
    rng = np.random.default_rng(seed)
    count, names = int(rng.integers(10, 30)), mixed_names(rng, rng.integers(14, 120))
    x = (rng.normal(size=(count, len(names))) * 10.0 ** rng.integers(-1, 4, len(names))).round(4)
    books = {
        "Sample ID": [f"s{i}" for i in range(count)],
        "Unnamed: 0": range(count),
        "vial": range(501, 501 + count),
        "PatientID": rng.integers(1000, 9999, count),
        "Age (years)": rng.uniform(20, 80, count).round(1),
        "SEX": rng.integers(1, 3, count),
        "batch_no": rng.integers(1, 4, count),
        "PAT": [0] * count,
        "comment": rng.choice(["ok", "redo"], count),
    }
    chosen = [*rng.permutation(list(books))[: rng.integers(len(books) + 1)].tolist(), "fat"]
    books["fat"] = rng.normal(size=count).round(3)
    chosen = rng.permutation(chosen).tolist()
    cut = rng.integers(len(chosen) + 1)
    columns = [[name, *books[name]] for name in chosen]
    columns[cut:cut] = [[name, *values] for name, values in zip(names, x.T, strict=True)]
    data = read(write(zip(*columns, strict=True), separator="\t"), target="fat")
    assert data.layout.names.tolist() == names
    np.testing.assert_array_equal(data.x, x)
    assert all(repr(name) in notes(data) for name in data.ignored)


def test_nothing_leaves_the_middle_but_text(write, x):
    names = [*GENES[:4], "age", "ID", *GENES[6:]]
    rows = [[OCTANE[i], *row[:4], "ab"[i % 2], 20 + i * i, i / 3, *row[6:]] for i, row in enumerate(x)]
    data = read(write([["y", *names[:4], "call", *names[4:]], *rows]), target="y")
    assert (data.layout.names.tolist(), data.ignored) == (names, ("call",))
    rows[3][5] = 7
    with pytest.raises(InputError, match="'call' holds 'a' in line 2"):
        read(write([["y", *names[:4], "call", *names[4:]], *rows]), target="y")


def test_bookkeeping_is_found_behind_another_measurement(write, x):
    rows = [[1000 + 7 * i, 5 + i % 7 / 3, 40 + i * i, OCTANE[i], *row, i // 4] for i, row in enumerate(x)]
    data = read(write([["tube", "RIN", "age", "y", *GENES, "batch"], *rows]), target="y")
    assert (data.layout.names.tolist(), data.ignored) == (["RIN", *GENES], ("tube", "age", "batch"))
    assert list(data.descriptors) == ["batch"]


@pytest.mark.parametrize("pattern", ["{}", "X{}", "{} nm", "nm_{}", "{}.5", "NIR.{}.nm", "A{}", "{} cm⁻¹"])
def test_measurements_beside_wavelengths_are_no_inputs(write, x, pattern):
    header = ["", "water", "CO2", *(pattern.format(900 + 2 * i) for i in range(10)), "fat", "protein 2"]
    rows = [[i, i * i / 3, i % 5, *row, OCTANE[i], i % 7] for i, row in enumerate(x)]
    data = read(write([header, *rows]), target="fat")
    np.testing.assert_array_equal(data.x, x)
    np.testing.assert_array_equal(data.layout.axis // 1, range(900, 920, 2))
    assert "'water', 'CO2', 'protein 2', as other measurements beside the axis" in notes(data)


@pytest.mark.parametrize("pattern", ["{:g}", "{:.4E}", "X{:g}", "{:g} nm", "wl_{:g}"])
def test_a_long_axis_is_read_like_a_short_one(pattern):
    axis = np.arange(-20, 130) * 2.5
    frame = pd.DataFrame(np.eye(3, 150), columns=[pattern.format(value + 900) for value in axis])
    np.testing.assert_allclose(from_arrays(frame).layout.axis, axis + 900)


@pytest.mark.parametrize(
    ("numbers", "ignored"),
    [
        (np.roll(range(900, 920, 2), 5), ("Egfr",)),
        ([1445, 1680, 1722, 1734, 1759, 1818, 1940, 1982, 2100, 2310], ("Egfr",)),
        ([207, 672, 1956, 2064, 3845, 4609, 5728, 7157, 7422, 64324], ()),
    ],
)
def test_bare_numbers_are_wavelengths_in_any_order_or_at_filters_but_not_as_genes(write, x, numbers, ignored):
    rows = [[OCTANE[i], i * i / 7, *row] for i, row in enumerate(x)]
    assert read(write([["y", "Egfr", *numbers], *rows]), target="y").ignored == ignored


@pytest.mark.parametrize(("smooth", "ignored"), [(True, ("water",)), (False, ())])
def test_numbered_columns_are_an_axis_only_if_they_vary_smoothly(write, smooth, ignored):
    rng = np.random.default_rng(0)
    x = np.sin(np.arange(40) / 9 + rng.uniform(0, 6, (12, 1))) if smooth else rng.normal(size=(12, 40))
    rows = [[OCTANE[i], rng.random(), *row] for i, row in enumerate(x)]
    assert (
        read(write([["y", "water", *(f"V{i + 1}" for i in range(40))], *rows]), target="y").ignored == ignored
    )


def test_probes_of_mixed_prefixes_in_a_gct(write):
    x = np.random.default_rng(0).integers(100, 2000, (6, 60))
    probes = [f"{'QB' if i < 4 else 'DLX'[i % 3]}{7919 * i % 90000 + 10000}_at" for i in range(60)]
    rows = [["Name", "Description", *"abcdef"], *([name, "na", *x[:, i]] for i, name in enumerate(probes))]
    labels = write([["sample", "y"], *zip("fedcba", OCTANE, strict=False)], "y.csv")
    data = read(write(["#1.2", [60, 6], *rows], "a.gct", "\t"), labels=labels, target="y")
    np.testing.assert_array_equal(data.x, x)
    assert data.layout.names.tolist() == probes


@pytest.mark.parametrize("prefixes", [("spectrum_", "white_", "counts_"), ("a_", "b_"), ("", "")])
def test_blocks_on_one_axis_are_named(write, prefixes):
    names = [f"{prefix}{800 + i}.0" for prefix in prefixes for i in range(10)]
    x = np.random.default_rng(0).random((12, len(names)))
    path = write([["id", "y", *names], *([f"s{i}", OCTANE[i], *row] for i, row in enumerate(x))])
    data, first = read(path, target="y"), f"{names[0]}:{names[9]}"
    assert data.x.shape == x.shape and f"{len(prefixes)} blocks" in notes(data) and first in notes(data)
    np.testing.assert_array_equal(read(path, target="y", inputs=first).x, x[:, :10])


@pytest.fixture
def panel():
    """Forty examples of thirty genes that say nothing about the target."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(40, 30)), columns=[f"G{i * 7 % 30}x" for i in range(30)]), rng


def twins(rng):
    fat = rng.uniform(5, 35, 40)
    kinds = np.array([*"bca"])[np.digitize(fat, [15, 25])]
    return {
        "repeat": (fat, fat + rng.normal(0, 0.5, 40)),
        "other scale": (fat, np.exp(-fat / 3)),
        "source of classes": (np.where(fat > 15, "stable", "losing"), fat),
        "code of classes": (kinds, np.digitize(fat, [15, 25]) * 1.5),
    }


@pytest.mark.parametrize("kind", ["repeat", "other scale", "source of classes", "code of classes"])
@pytest.mark.parametrize("place", [0, 2, 30])
def test_the_target_s_twin_at_an_edge_stops_the_run(panel, kind, place):
    frame, rng = panel
    y, twin = twins(rng)[kind]
    frame.insert(place, "other", twin)
    with pytest.raises(InputError, match=r"edge of the table, 'other' .* 'y' .*--ignore.*--inputs"):
        read(frame.assign(y=y), target="y")
    assert read(frame.assign(y=y), target="y", ignore="other").findings == ()
    for data in (
        read(frame.assign(y=y), target="y", inputs="*"),
        read(frame, labels=pd.DataFrame({"y": y}), target="y"),
        from_arrays(frame, y),
    ):
        assert data.x.shape == (40, 31) and "'other' nearly reproduces" in data.findings[0]


@pytest.mark.parametrize("kind", ["repeat", "source of classes"])
def test_a_marker_in_the_middle_is_a_finding(panel, kind):
    frame, rng = panel
    y, twin = twins(rng)[kind]
    frame.insert(15, "marker", np.where(np.arange(40) == 3, np.nan, twin))
    data = read(frame.assign(y=y), target="y", impute=True)
    assert data.x.shape == (40, 31) and "'marker' nearly reproduces 'y'" in data.findings[0]
    assert "Input '15' nearly" in from_arrays(frame.to_numpy(), y, impute=True).findings[0]


def test_a_signal_in_all_the_inputs_is_no_leak_but_a_far_closer_twin_is(panel):
    frame, rng = panel
    y = rng.normal(size=40)
    frame = frame / 5 + y[:, None]
    assert read(frame.assign(y=y), target="y").findings == ()
    with pytest.raises(InputError, match="'again'"):
        read(frame.assign(y=y, again=y + rng.normal(0, 0.01, 40)), target="y")


def test_a_band_at_the_end_of_an_axis_is_no_twin(panel):
    frame, _ = panel
    frame.columns = range(900, 960, 2)
    assert "'902' nearly" in read(frame.assign(y=frame[902] * 3), target="y").findings[0]


def test_replicates_of_a_measured_target_are_no_classes(panel):
    frame, rng = panel
    frame = frame.iloc[np.arange(40) // 4] + rng.normal(0, 0.05, frame.shape)
    assert read(frame.assign(y=np.repeat(rng.normal(size=10), 4)), target="y").findings == ()


def test_noise_is_rarely_taken_for_a_twin():
    rng, alarms = np.random.default_rng(0), 0
    for trial in range(200):
        count = rng.integers(8, 20)
        y = (np.arange(count) < rng.integers(2, count - 1)) if trial % 2 else rng.lognormal(size=count)
        x = rng.poisson(1, (count, 300)) if trial % 3 else rng.lognormal(size=(count, 300))
        alarms += bool(from_arrays(x, y).findings)
    assert alarms <= 4
