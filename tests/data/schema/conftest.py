import pytest

from manijax._core.errors import naming_flags


@pytest.fixture(autouse=True)
def in_a_shell():
    """Refusals name their options as flags, which `pasted` reads."""
    with naming_flags():
        yield
