import subprocess
import sys

import pytest
from tyro.extras import SubcommandApp

import manijax
from manijax.cli import _commands, main


def commands(app, path=()):
    for name, spec in app._subcommands.items():
        if isinstance(spec.target, SubcommandApp):
            yield from commands(spec.target, (*path, name))
        else:
            yield " ".join((*path, name))


def test_version(capsys):
    main(["--version"])
    assert capsys.readouterr().out == f"manijax {manijax.__version__}\n"


@pytest.mark.parametrize("command", list(commands(_commands())))
def test_help_gives_an_example(command, capsys):
    with pytest.raises(SystemExit) as stopped:
        main([*command.split(), "--help"])
    assert stopped.value.code == 0
    assert f"manijax {command} " in capsys.readouterr().out.partition("xample")[2]


def test_help_loads_nothing_heavy():
    run = [sys.executable, "-X", "importtime", "-m", "manijax", "--help"]
    lines = subprocess.run(run, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "tyro" in loaded and not loaded & {"jax", "numpy", "pandas"}
