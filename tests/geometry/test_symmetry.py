import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manijax.geometry import symmetry

LAUE = {"-1": "C1", "2/m": "C2", "mmm": "D2", "4/m": "C4", "4/mmm": "D4", "-3": "C3", "-3m": "D3"}
LAUE |= {"6/m": "C6", "6/mmm": "D6", "m-3": "T", "m-3m": "O"}


@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        *((name, (plain,)) for name, plain in LAUE.items()),
        *((name, (name,)) for name in ("C7", "D1", "D5", "I")),
        ("12/m1", ("C2", "Y")),
    ],
)
def test_groups_are_scipys(name, theirs):
    ours, wanted = np.asarray(symmetry.group(name)), Rotation.create_group(*theirs).as_matrix()
    gaps = np.abs(ours[:, None] - wanted).max((2, 3))
    assert len(ours) == len(wanted) and gaps.min(0).max() < 1e-6
    np.testing.assert_array_equal(ours[0], np.eye(3))


@pytest.mark.parametrize("name", ["C0", "c4", "cubic", "D99999", ""])
def test_an_unknown_name_lists_the_known_ones(name):
    with pytest.raises(ValueError, match="m-3m"):
        symmetry.group(name)
