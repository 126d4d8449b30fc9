import nibabel
import numpy as np
import pytest

AFFINE = np.diag([2.0, 2.0, 3.0, 1.0])


@pytest.fixture
def x():
    """Twelve examples of ten inputs, with digits that survive being written as text."""
    return np.random.default_rng(0).normal(size=(12, 10)).round(4)


@pytest.fixture
def write(tmp_path):
    """Writes rows of cells, or whole lines, as a text table."""

    def write(rows, name="table.csv", separator=","):
        lines = [row if isinstance(row, str) else separator.join(map(str, row)) for row in rows]
        (tmp_path / name).write_text("\n".join(lines) + "\n", "utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def spectra(x):
    """Rows of a table with IDs, a target and ten wavelengths."""
    header = ["sample", "octane", *range(900, 920, 2)]
    return [header, *([f"s{i}", 80.5 + i * 7 % 12, *row] for i, row in enumerate(x))]


@pytest.fixture
def volumes():
    return np.random.default_rng(1).normal(size=(6, 5, 4, 3)).astype(np.float32)


@pytest.fixture
def save(tmp_path):
    def save(data, name, affine=AFFINE):
        nibabel.save(nibabel.Nifti1Image(np.asarray(data, np.float32), affine), tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def study(save, write):
    """Saves each volume as a file, and returns the table that lists them."""

    def study(volumes):
        rows = [[save(volume, f"scan{i}.nii.gz").name, i + 0.5] for i, volume in enumerate(volumes)]
        return write([["file", "rate"], *rows], "scans.csv")

    return study
