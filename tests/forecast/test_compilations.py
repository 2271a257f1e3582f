import jax
import pytest

from manijax.cli import main
from manijax.data import tumbling_body, write_tum
from manijax.forecast.fitting import _steps
from tests.compilations import recording


@pytest.fixture
def programs(tmp_path):
    """Runs a command as a new process would: what it needs, and how many the cache lacked."""

    def run(command, seconds):
        write_tum(tmp_path / "body.tum", tumbling_body(0, seconds=seconds))
        jax.clear_caches()
        with recording() as found:
            main(command.format(file=tmp_path / "body.tum", out=tmp_path / f"{seconds}").split())
        return found.needed, found.lacked

    return run


@pytest.mark.parametrize(
    ("command", "count"),
    [
        ("fit {file} --out {out} --steps 2", 3),
        ("forecast MODEL {file} --out {out} --rolling", 1),
        ("forecast MODEL {file} --out {out}", 0),
        ("evaluate MODEL {file}", 3),
    ],
)
def test_a_command_compiles_few_programs_and_none_for_another_length(
    programs, demo, command, count
):
    command = command.replace("MODEL", str(demo / "model"))
    needed, _ = programs(command, 30)
    assert needed.total() == count, needed
    assert programs(command, 70) == (needed, 0)


def test_the_default_steps_take_four_values():
    assert {_steps(horizons) for horizons in range(1, 1000)} == {500, 1000, 2000, 4000}
