import numpy as np
import pandas as pd
import pytest
from nibabel import cifti2
from nilearn.connectome import sym_matrix_to_vec
from scipy.io import savemat

from mws import InputError
from mws.data import align, from_arrays, read, read_new
from mws.data.layout import layout_from_arrays

NODES = ["V1 left", "V1 right", "=M1", "Pole", "Insula"]
UPPER = np.triu_indices(5, 1)


@pytest.fixture
def stack():
    values = np.random.default_rng(0).normal(size=(7, 5, 5)).round(3)
    return values + values.transpose(0, 2, 1)


@pytest.fixture
def listed(tmp_path, write):
    def listed(matrices, save=np.savetxt, suffix=".txt"):
        for number, matrix in enumerate(matrices):
            save(tmp_path / f"sub-{number}{suffix}", matrix)
        rows = ([f"sub-{number}{suffix}", number / 2] for number in range(len(matrices)))
        return write([["file", "age"], *rows])

    return listed


def named(**options):
    return lambda path, matrix: pd.DataFrame(matrix, NODES, NODES).to_csv(path, **options)


def as_r(path, matrix):
    rows = (f'"{name}" {" ".join(map(str, row))}' for name, row in zip(NODES, matrix, strict=True))
    path.write_text("\n".join([" ".join(f'"{name}"' for name in NODES), *rows]))


def as_pconn(path, matrix):
    parts = [(name, cifti2.BrainModelAxis.from_surface([k], 5, "CortexLeft")) for k, name in enumerate(NODES)]
    cifti2.Cifti2Image(matrix, (cifti2.ParcelsAxis.from_brain_models(parts),) * 2).to_filename(path)


def with_diagonal(value):
    return lambda path, matrix: pd.DataFrame(np.where(np.eye(5), value, matrix)).to_csv(
        path, header=False, index=False
    )


@pytest.mark.parametrize(
    ("save", "suffix", "has_names"),
    [
        (lambda path, matrix: np.savetxt(path, matrix, header="made by a script"), ".txt", False),
        (lambda path, matrix: np.savetxt(path, matrix, "%.3f", ",", ",\r\n"), ".csv", False),
        (lambda path, matrix: np.savetxt(path, np.triu(matrix)), ".txt.gz", False),
        (lambda path, matrix: np.savetxt(path, np.tril(matrix)), ".txt", False),
        (lambda path, matrix: pd.DataFrame(matrix).to_csv(path), ".csv", False),
        (lambda path, matrix: pd.DataFrame(matrix).to_csv(path, index=False), ".csv", False),
        (with_diagonal(np.inf), ".csv", False),
        (with_diagonal(np.nan), ".csv", False),
        (np.save, ".npy", False),
        (
            lambda path, matrix: savemat(path, {"Z": matrix, "tr": 2.0, "names": np.array(NODES, object)}),
            ".mat",
            True,
        ),
        (named(), ".csv", True),
        (named(sep="\t", index=False), ".tsv", True),
        (named(header=False), ".csv", True),
        (named(sep=";", decimal=",", index_label="Node", encoding="utf-16"), ".csv", True),
        (as_r, ".txt", True),
        (as_pconn, ".pconn.nii", True),
    ],
)
def test_files_as_people_save_them(stack, listed, save, suffix, has_names, tmp_path):
    data = read(table := listed(stack, save, suffix), matrices="file", target="age")
    np.testing.assert_allclose(data.x, stack[:, *UPPER])
    assert data.layout.titles[0].startswith("V1 left – V1 right" if has_names else "node ")
    assert set(data.files) == {str(path.resolve()) for path in tmp_path.iterdir()}
    layout = layout_from_arrays(data.layout.to_arrays())
    for new in (table, str(tmp_path / f"sub-*{suffix}")):
        np.testing.assert_array_equal(read_new(new, layout).x, data.x)
    np.testing.assert_array_equal(read_new(tmp_path / f"sub-3{suffix}", layout).x, data.x[3:4])


def test_the_edges_are_nilearn_s(stack):
    ours = from_arrays(stack).x
    np.testing.assert_allclose(np.sort(ours), np.sort(sym_matrix_to_vec(stack, discard_diagonal=True)))


@pytest.mark.parametrize("count", [7, 5])
def test_a_stack_along_either_axis(stack, write, tmp_path, count):
    stack, table = stack[:count], write([["age"], *zip(np.arange(count) + 0.5)])
    np.save(tmp_path / "first.npy", stack)
    savemat(tmp_path / "last.mat", {"fc": np.moveaxis(stack, 0, -1)})
    for given in ("first.npy", tmp_path / "last.mat", stack, list(stack)):
        data = read(table, matrices=given, target="age", where="age>1")
        np.testing.assert_array_equal(data.x, stack[1:, *UPPER])
    for new in (stack, list(stack), tmp_path / "last.mat", stack[:, *UPPER], from_arrays(stack)):
        np.testing.assert_array_equal(align(new, data.layout), stack[:, *UPPER])
    np.testing.assert_array_equal(align(stack[0], data.layout), stack[:1, *UPPER])


def test_a_folder_is_joined_by_the_ids_in_its_names(stack, listed, write, tmp_path):
    listed(stack)
    table = write([["participant_id", "age"], *([f"sub-{k}", k] for k in range(6, -1, -1))])
    data = read(table, matrices=tmp_path, target="age", nodes=write(NODES, "nodes.txt"))
    np.testing.assert_array_equal(data.x, stack[data.y][:, *UPPER])
    assert data.layout.titles[-1] == "Pole – Insula"


def test_nodes_are_put_in_one_order(stack, listed, tmp_path):
    table, order = listed(stack, named(), ".csv"), [3, 0, 4, 1, 2]
    shuffled = pd.DataFrame(stack[2], NODES, NODES).iloc[order, order[::-1]]
    shuffled.to_csv(tmp_path / "sub-2.csv")
    data = read(table, matrices="file", nodes=list("abcde"))
    np.testing.assert_allclose(data.x, stack[:, *UPPER])
    for new in (tmp_path / "sub-2.csv", shuffled):
        np.testing.assert_allclose(align(new, data.layout), data.x[2:3])
    shuffled.rename(index={"Pole": "Hole"}, columns={"Pole": "Hole"}).to_csv(tmp_path / "sub-2.csv")
    with pytest.raises(InputError, match=r"sub-2\.csv lacks the nodes 'Pole'"):
        read(table, matrices="file")


def test_directed_matrices_keep_both_ways(stack, listed):
    symmetric = from_arrays(stack).layout
    stack[4, 3, 1] += 1
    data = read(table := listed(stack), matrices="file")
    np.testing.assert_allclose(data.x, stack[:, ~np.eye(5, dtype=bool)])
    assert "such as 'sub-4.txt'" in data.notes[0] and data.layout.titles[4] == "node 2 → node 1"
    with pytest.raises(InputError, match=r"sub-4\.txt is not symmetric"):
        read_new(table, symmetric)


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (np.ones((4, 4)), r"sub-0\.txt is 4 x 4, but .*sub-1\.txt has 5 x 5"),
        (np.ones((6, 5)) / 2, r"sub-0\.txt has shape '\(6, 5\)'"),
        (np.ones((40, 5)), r"sub-0\.txt has shape"),
        (
            np.where(np.eye(5, k=2) + np.eye(5, k=-2), np.nan, 1),
            r"Edge 'node 1 – node 3' is missing .* sub-0",
        ),
    ],
)
def test_faults_name_the_file(stack, listed, odd, message):
    with pytest.raises(InputError, match=message):
        read(listed([odd, *stack[1:]]), matrices="file", target="age")


def test_a_word_among_the_numbers(write):
    write(["1,2,3", "2,1,oops", "3,4,1"], "m.csv")
    with pytest.raises(InputError, match=r"Line 2 of .*m\.csv holds 'oops'"):
        read(write(["file,y", "m.csv,1"]), matrices="file")


def test_maps_come_back_as_matrices(stack, listed, tmp_path):
    layout = read(listed(stack, named(), ".csv"), matrices="file").layout
    written = pd.read_csv(layout.write_map(stack[0][UPPER], ["a"], tmp_path / "map"), index_col=0)
    np.testing.assert_allclose(written, stack[0] * (1 - np.eye(5)), atol=1e-6)
    assert list(written.index) == list(written.columns) == [name.replace("=", "'=") for name in NODES]
