import jax
import numpy as np
import pytest

from mws.core import elevation
from mws.study.fold import Fold
from mws.study.screening_limits import leave_units_out

pytestmark = pytest.mark.usefixtures("x64")
GROUPS = np.array([0, 0, 0, 1, 1, 2, 3, 3, 3, 3, 1, 4])


def brute_force(known, point, center=True, ridge=0.0, components=None):
    """Distance, elevation and leverage by the SVD in input space."""
    origin = known.mean(axis=0) if center else 0
    _, singular, images = np.linalg.svd(known - origin, full_matrices=False)
    rank = min(np.sum(singular > 1e-9), components or len(singular))
    singular, images, offset = singular[:rank], images[:rank], point - origin
    coefficients = images @ offset * singular / (singular**2 + ridge)
    leverage = coefficients @ coefficients
    distance = np.sqrt(np.sum((offset - coefficients * singular @ images) ** 2) + ridge * leverage)
    return distance, np.arcsin(distance / np.linalg.norm(offset)), leverage


def left_out(x, groups, **options):
    return np.transpose(
        [brute_force(x[groups != group], row, **options) for row, group in zip(x, groups, strict=True)]
    )


def products(x, new, center=True):
    x, new = (x - x.mean(axis=0), new - x.mean(axis=0)) if center else (x, new)
    return x @ x.T, new @ x.T, np.sum(new**2, axis=1)


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("grouped", [True, False])
def test_closed_forms_match_brute_force_at_any_rank(wide, center, grouped):
    groups = GROUPS if grouped else np.arange(12)
    traced = jax.jit(lambda gram: elevation.leave_out(gram, GROUPS if grouped else None, center=center))
    for x, deficient in ((wide, False), (wide[[*range(11), 0]], True), (wide[:, :4], True)):
        gram = products(x, x, center)[0]
        expected = left_out(x, groups, center=center, ridge=deficient * 0.01 * np.trace(gram) / 12)
        np.testing.assert_allclose(traced(gram), expected, rtol=1e-7)
        if center:
            np.testing.assert_allclose(
                leave_units_out(Fold(x, np.arange(12)), groups)[1], expected, rtol=1e-7
            )


def test_the_papers_formula_holds_for_the_plain_span(wide):
    gram = wide @ wide.T
    found = elevation.leave_out(gram, center=False)
    np.testing.assert_allclose(
        np.sin(found.elevation) ** 2, 1 / (np.diag(gram) * np.diag(np.linalg.inv(gram)))
    )


@pytest.mark.parametrize(("center", "ridge"), [(True, 0.0), (True, 2.0), (False, 0.0)])
def test_new_examples_match_brute_force(wide, center, ridge):
    found = jax.jit(elevation.place, static_argnames="center")(
        *products(wide[:9], wide[9:], center), ridge, center=center
    )
    np.testing.assert_allclose(
        np.transpose(found), [brute_force(wide[:9], row, center, ridge) for row in wide[9:]]
    )


@pytest.mark.parametrize("center", [True, False])
def test_truncated_space_matches_brute_force(wide, center):
    gram = products(wide, wide, center)[0]
    run = jax.jit(lambda count, groups: elevation.leave_out_truncated(gram, count, groups, center, chunk=5))
    for count, groups in ((2, np.arange(12)), (3, GROUPS), (12, GROUPS)):
        np.testing.assert_allclose(
            run(count, groups), left_out(wide, groups, center=center, components=count), rtol=1e-7
        )


def test_leave_out_vmaps_and_differentiates(wide):
    def total(x):
        centred = x - x.mean(axis=0)
        return elevation.leave_out(centred @ centred.T).elevation.sum()

    direction = np.random.default_rng(1).normal(size=wide.shape)
    below, above = jax.jit(jax.vmap(total))(np.stack([wide - 1e-5 * direction, wide + 1e-5 * direction]))
    assert np.sum(jax.jit(jax.grad(total))(wide) * direction) == pytest.approx(
        float(above - below) / 2e-5, rel=1e-5
    )


def test_float32_stays_float32(wide):
    found = jax.jit(elevation.leave_out)(products(wide, wide)[0].astype(np.float32), GROUPS)
    assert {value.dtype for value in found} == {np.dtype("float32")}
    np.testing.assert_allclose(found, left_out(wide, GROUPS), rtol=2e-3)


def test_both_alarms():
    scores, new = np.array([1.0, 2.0, 3.0]), np.array([0.5, 2.0, 3.0, 3.1])
    np.testing.assert_array_equal(elevation.exceeds_largest(scores, new), [False, False, False, True])
    np.testing.assert_allclose(elevation.p_value(scores, new), [1, 0.75, 0.5, 0.25])


def test_exact_p_value_is_the_rank_among_all_examples(wide):
    expected = []
    for row in wide[8:]:
        distances = left_out(np.vstack([wide[:8], row]), np.arange(9))[0]
        expected.append(np.mean(distances >= distances[-1]))
    assert len(set(expected)) > 1
    np.testing.assert_allclose(jax.jit(elevation.exact_p_value)(*products(wide[:8], wide[8:])), expected)


@pytest.mark.parametrize("groups", [None, GROUPS], ids=["examples", "groups"])
def test_the_truncated_distance_has_the_gradient_of_finite_differences(wide, groups):
    def total(x):
        centred = x - x.mean(axis=0)
        return sum(part.sum() for part in elevation.leave_out_truncated(centred @ centred.T, 3, groups))

    direction, evaluate = np.random.default_rng(1).normal(size=wide.shape), jax.jit(jax.value_and_grad(total))
    slope = (evaluate(wide + 1e-5 * direction)[0] - evaluate(wide - 1e-5 * direction)[0]) / 2e-5
    assert np.sum(evaluate(wide)[1] * direction) == pytest.approx(float(slope), rel=1e-5)
