import json
from pathlib import Path

import numpy as np
import pytest

import manijax
from tests.store import job_probes

FIXTURES = Path(__file__).parents[1] / "fixtures/format2"


@pytest.mark.parametrize("name", job_probes.FORMAT_2)
def test_a_jobs_model_gives_its_recorded_answers_also_when_saved_again(name, tmp_path):
    wanted = json.loads((FIXTURES / name / "answers.json").read_text())
    manijax.save(tmp_path / "model", manijax.load(FIXTURES / name))
    found = job_probes.FORMAT_2[name](manijax.load(tmp_path / "model"), tmp_path)
    assert found.keys() == wanted.keys()
    for key, answer in wanted.items():
        expected = np.array(answer, float)
        tolerance = 1e-3 * np.abs(expected).max()
        np.testing.assert_allclose(np.float64(found[key]), expected, 0, tolerance, err_msg=key)
