import numpy as np
import pytest

from mws import InputError
from mws.data.phantom import pet_phantom
from mws.study.variance import variance_partition

SHAPE = (13, 33, 44)


@pytest.mark.parametrize("seed", [0, 1])
def test_subjects_fill_seven_components_and_the_stimulus_the_eighth(seed):
    phantom = pet_phantom(seed, SHAPE)
    assert phantom.x.shape == (64, np.prod(SHAPE)) and phantom.x.dtype == np.float32
    centred = phantom.x.astype(float) - phantom.x.mean(axis=0)
    vectors = np.linalg.eigh(centred @ centred.T)[1][:, :0:-1]
    parts = variance_partition(vectors, phantom.subject, phantom.frequency)
    assert parts.group[:7].min() > 0.95 and parts.level[7] > 0.35
    assert abs(np.corrcoef(vectors[:, 7] @ centred, phantom.activation)[0, 1]) > 0.9
    assert np.argmin(np.diag(np.linalg.pinv(centred @ centred.T, 1e-9))) == phantom.outlier
    assert phantom.frequency[phantom.outlier] == 0


def test_the_seed_decides_and_the_brain_is_centred():
    first, again, other = (pet_phantom(seed, (5, 7, 9)) for seed in (3, 3, 4))
    assert np.array_equal(first.x, again.x) and not np.array_equal(first.x, other.x)
    np.testing.assert_allclose(first.affine @ [2, 3, 4, 1], [0, 0, 0, 1], atol=1e-9)


def test_a_flat_grid_is_refused():
    with pytest.raises(InputError, match="three sizes"):
        pet_phantom(shape=(1, 20, 20))
