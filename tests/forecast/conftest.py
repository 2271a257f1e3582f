import pytest

import manijax
from manijax.cli import main
from manijax.forecast import fit
from tests.forecast.bodies import steered


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    main(["demo", "--out", str(out), "--steps", "300"])
    return out


@pytest.fixture(scope="session")
def model(demo):
    return manijax.load(demo / "model")


@pytest.fixture(scope="session")
def head_model():
    """With signals, no position, uneven stamps, a short horizon, and finer poses than its rate."""
    return fit([steered(1), steered(2)], steered(3), horizon=0.02, rate=100, steps=20)[0]
