import pytest

from tests.data.images.scenes import write_scene


@pytest.fixture
def scene(tmp_path):
    return write_scene(tmp_path / "scene")
