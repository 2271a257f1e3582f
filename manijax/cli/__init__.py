"""The ``manijax`` command. Each subcommand imports what it needs, so that help comes at once."""

import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import tyro

from manijax.cli.demo import demo
from manijax.cli.forecast import evaluate, fit, forecast
from manijax.cli.inspect import inspect


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a subcommand. A user's mistake ends with status 2 and one line on standard error."""
    # JAX reads these when it is imported. A second run then reuses the compiled code.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "manijax"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    handler = logging.StreamHandler()
    logging.getLogger("manijax").addHandler(handler)
    try:
        tyro.extras.subcommand_cli_from_dict(
            {command.__name__: command for command in (demo, inspect, fit, forecast, evaluate)},  # type: ignore[misc]
            prog="manijax",
            description="Forecast poses, with calibrated uncertainty.",
            args=arguments,
            config=(tyro.conf.FlagCreatePairsOff,),
        )
    except (ValueError, OSError) as error:
        print(f"manijax: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        logging.getLogger("manijax").removeHandler(handler)
