import numpy as np
import pytest

from mws import InputError
from mws.study.variance import variance_partition


def test_a_balanced_design_gives_equation_3_with_its_multiplicities():
    table = np.random.default_rng(0).normal(size=(5, 4))
    parts = variance_partition(table.reshape(-1, 1), np.repeat(list("abcde"), 4), np.tile(range(4), 5))
    assert parts.group == pytest.approx(4 * np.sum((table.mean(axis=1) - table.mean()) ** 2))
    assert parts.level == pytest.approx(5 * np.sum((table.mean(axis=0) - table.mean()) ** 2))
    assert parts.shared == pytest.approx(0, abs=1e-10)
    assert (parts.group_chance, parts.level_chance) == (4 / 19, 3 / 19)


@pytest.mark.parametrize("design", ["crossed", "nested", "no groups"])
def test_unbalanced_designs_match_least_squares(design):
    rng = np.random.default_rng(1)
    values, groups = rng.normal(size=(30, 2000)), rng.integers(6, size=30) * (design != "no groups")
    levels = groups % 2 if design == "nested" else rng.integers(4, size=30)

    def unexplained(*factors):
        columns = np.hstack([np.eye(6)[factor] for factor in factors])
        return np.sum((values - columns @ np.linalg.lstsq(columns, values)[0]) ** 2, axis=0)

    parts = variance_partition(values, None if design == "no groups" else groups, levels)
    both = unexplained(groups, levels)
    expected = unexplained(levels) - both, unexplained(groups) - both, both
    np.testing.assert_allclose((parts.group, parts.level, parts.residual), expected, atol=1e-9)
    assert np.mean(parts.level / parts.total) == pytest.approx(parts.level_chance, abs=0.01)
    assert np.mean(parts.group / parts.total) == pytest.approx(parts.group_chance, abs=0.01)


def test_mismatched_labels_are_refused():
    with pytest.raises(InputError, match="4 examples but levels"):
        variance_partition(np.eye(4), None, [1, 2])
