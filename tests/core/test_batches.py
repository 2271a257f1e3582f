import numpy as np
import pytest

from manijax import train
from manijax._core.batches import in_batches


@pytest.mark.parametrize("count", [0, 3, 4, 9])
def test_batches_have_one_size_and_give_each_row_its_result(count):
    def doubled(tree, nothing):
        assert tree["x"].shape == (4, 2)
        assert nothing is None
        return 2 * tree["x"], tree["x"].sum(1)

    x = np.arange(2.0 * count).reshape(count, 2)
    twice, sums = in_batches(doubled, {"x": x}, None, size=4)
    np.testing.assert_array_equal(twice, 2 * x, strict=True)
    np.testing.assert_array_equal(sums, x.sum(1), strict=True)


def test_a_subset_reads_its_own_rows():
    source = np.arange(20, dtype=np.uint8).reshape(10, 2)
    subset = train.Subset(source, np.array([1, 5, 7]))
    assert subset.shape == (3, 2)
    np.testing.assert_array_equal(subset[np.array([0, 2])], source[[1, 7]], strict=True)
