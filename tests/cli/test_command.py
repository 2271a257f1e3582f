import io
import os
import subprocess
import sys
import threading

import pytest
from tyro.extras import SubcommandApp

import manijax
from manijax._core import progress
from manijax.cli import _commands, cache, display, main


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


def test_the_geometry_and_loading_a_model_import_nothing_slow_that_they_can_do_without():
    script = "\n".join(
        f"import sys, manijax.{p}; print(*sys.modules)" for p in ("geometry", "store.saving")
    )
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    geometry, store = (set(line.split()) for line in lines)
    assert not {"flax", "optax", "diffrax", "pandas", "matplotlib"} & geometry
    assert not {"scipy.stats", "diffrax", "matplotlib", "orbax", "huggingface_hub"} & store


def cached(home, monkeypatch):
    """Compile and call one function in a new process, under the commands' cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    script = """from manijax.cli.cache import compiled_code
with compiled_code():
    import jax
    print(jax.jit(lambda x: x + 1)(1))"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    monkeypatch.undo()
    assert (done.stdout, done.stderr) == ("2\n", "")


def test_a_truncated_entry_of_the_cache_is_replaced_in_silence(tmp_path, monkeypatch):
    cached(tmp_path, monkeypatch)
    (entry,) = (tmp_path / "manijax").iterdir()
    entry.write_bytes(entry.read_bytes()[:20])
    cached(tmp_path, monkeypatch)
    assert entry.stat().st_size > 100


def test_a_home_that_cannot_be_written_goes_without_a_cache(tmp_path, monkeypatch):
    # Below a file, since permissions would not stop the superuser.
    (tmp_path / "file").touch()
    cached(tmp_path / "file/home", monkeypatch)


def test_the_cache_keeps_what_was_used_last_within_its_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setattr(cache, "MOST_BYTES", 250)
    (tmp_path / "manijax").mkdir()
    for name, used in (("a", 3), ("b", 1), ("c", 4), ("d", 2)):
        (entry := tmp_path / f"manijax/{name}-cache").write_bytes(bytes(100))
        os.utime(entry, (used, 0))
    with cache.compiled_code():
        pass
    assert sorted(os.listdir(tmp_path / "manijax")) == ["a-cache", "c-cache"]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_silence_is_filled_with_what_is_happening(is_terminal, monkeypatch):
    class Screen(io.StringIO):
        def isatty(self):
            return is_terminal

        def write(self, text):
            if "half" in text:
                shown.set()
            return super().write(text)

    screen, shown = Screen(), threading.Event()
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(display, "TERMINAL_SILENCE" if is_terminal else "LOG_SILENCE", 0)
    with display.status_line(), progress.doing("fit"), progress.doing("training") as stage:
        stage.update("half")
        assert shown.wait(60)
        print("done", end="", file=sys.stderr)
    assert sys.stderr is screen
    ending = "\r\x1b[K" if is_terminal else "\n"
    assert f" s] fit: training: half{ending}done" in screen.getvalue()
