import jax
import numpy as np
import pytest

from mws.compute import products
from mws.compute.devices import devices_for, divide
from mws.compute.lazy import column_means, row_means, some_columns, some_rows, spread, transformed
from mws.compute.projection import back_project, cross_gram
from mws.core.metric import center_metric, gram_metric


def centred(x):
    x = np.asarray(x, float)
    return x - x.mean(axis=0)


@pytest.mark.parametrize("shape", [(5, 1), (7, 40_000), (200, 3), (130, 2049)])
def test_products_match_input_space(shape):
    rng = np.random.default_rng(shape)
    x, new = rng.normal(3, 1, shape), rng.normal(3, 1, (4, shape[1]))
    coefficients, about_mean = rng.normal(size=(3, len(x))), new - x.mean(axis=0)
    np.testing.assert_allclose(products.gram(x), centred(x) @ centred(x).T, atol=1e-8)
    np.testing.assert_allclose(products.gram(x, center=False), x @ x.T)
    cross, norms = cross_gram(new, x)
    np.testing.assert_allclose(cross, about_mean @ centred(x).T, atol=1e-8)
    np.testing.assert_allclose(norms, np.sum(about_mean**2, axis=1))
    np.testing.assert_allclose(back_project(coefficients, x), coefficients @ centred(x), atol=1e-10)


def test_a_file_on_disk_gives_the_same_bits(tmp_path):
    x = np.random.default_rng(0).normal(size=(20, 30_000)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    np.testing.assert_array_equal(products.gram(np.load(tmp_path / "x.npy", mmap_mode="r")), products.gram(x))


@pytest.mark.parametrize("block", [7, 100, 4096])
def test_gram_metric_keeps_its_digits_in_float32_on_a_large_baseline(block):
    x = (10_000 + np.random.default_rng(1).normal(size=(12, 300))).astype(np.float32)
    metric = jax.jit(gram_metric, static_argnames="block")(x, block=block)
    assert metric.dtype == np.float32
    np.testing.assert_allclose(metric, centred(x) @ centred(x).T, atol=1e-3)


def test_center_metric_moves_the_origin_to_the_masked_mean():
    x = np.random.default_rng(2).normal(size=(9, 5)).astype(np.float32)
    mask = np.arange(9) % 3 > 0
    about = x - x[mask].mean(axis=0)
    np.testing.assert_allclose(center_metric(x @ x.T, mask.astype(np.float32)), about @ about.T, atol=1e-5)


def test_lazy_matrices_equal_their_arrays():
    x = np.random.default_rng(3).normal(size=(40, 9000))
    rows, columns = np.array([3, 1, 8]), np.arange(0, 9000, 2)
    lazy = transformed(some_columns(some_rows(x, rows), columns), lambda block, at: block * columns[at])
    expected = x[rows][:, columns] * columns
    np.testing.assert_allclose(column_means(lazy), expected.mean(axis=0))
    np.testing.assert_allclose(row_means(np.abs, lazy)[:, 0], np.abs(expected).mean(axis=1))
    np.testing.assert_array_equal(spread(x[:, columns], columns, 9000), x * (np.arange(9000) % 2 == 0))


def test_divide_keeps_the_order_nests_and_passes_errors_on():
    cpu = devices_for(0)
    assert divide(lambda a: divide(lambda b: a * b, [1, 2], cpu), range(5), cpu) == [
        [a, 2 * a] for a in range(5)
    ]
    with pytest.raises(ZeroDivisionError):
        divide(lambda a: 1 / a, [1, 0, 2], cpu)


def test_a_large_standardised_gram_matrix_is_exact_to_seven_digits():
    x = (1000 + np.random.default_rng(4).normal(size=(200, 50_000))).astype(np.float32)
    ((found, _),) = products.scaled_grams(x, [lambda block, _: 1 / block.std(axis=0)])
    scaled = (x - x[:1].astype(float)) / x.std(axis=0, dtype=float)
    np.testing.assert_allclose(found, scaled @ scaled.T, atol=2e-7 * found.max())
