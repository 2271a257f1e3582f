"""Layouts that models of format 2 stored, with what was read and written by them then."""

import json
from pathlib import Path

import numpy as np
import pytest

from manijax.data import read_points, write_points

STORED = json.loads((Path(__file__).parents[2] / "fixtures/layouts2.json").read_text())


@pytest.mark.parametrize("stored", STORED, ids=lambda stored: stored["table"][:12])
def test_a_stored_layout_reads_and_writes_as_it_did(file, tmp_path, stored):
    read = read_points(file(stored["table"]), layout=stored["layout"])
    np.testing.assert_allclose(read.points, stored["points"], atol=1e-11)
    write_points(tmp_path / "out.csv", read.points, stored["layout"], read.given)
    assert (tmp_path / "out.csv").read_text() == stored["written"]
