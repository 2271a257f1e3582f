import os
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")
# Several test processes may share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(scope="session")
def public_data():
    if "MANIJAX_DATA" not in os.environ:
        pytest.skip("MANIJAX_DATA is not set")
    return Path(os.environ["MANIJAX_DATA"])
