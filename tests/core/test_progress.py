import logging
import sys
import threading

import numpy as np
import pytest

from manijax import train
from manijax._core.errors import naming_flags, option


def fit(**settings):
    seen = []

    def loss(model, batch, key):
        return ((model - batch) ** 2).mean()

    class Witness(logging.Handler):
        def emit(self, record):
            seen.append((record.getMessage(), sys.stdout, sys.stderr, threading.active_count()))

    log = logging.getLogger("manijax")
    log.addHandler(witness := Witness())
    try:
        rows = np.ones(4, "f")
        train.fit(rows[:1], loss, rows, config=train.Config(epochs=2, batch_size=4, **settings))
    finally:
        log.removeHandler(witness)
    return seen


@pytest.mark.parametrize("settings", [{}, {"progress": True}])
def test_training_logs_prints_only_if_asked_and_leaves_the_terminal_alone(settings, caplog, capsys):
    caplog.set_level(logging.INFO, "manijax")
    before = sys.stdout, sys.stderr, threading.active_count()
    seen = fit(**settings)
    assert "epoch 2 of 2" in seen[-1][0]
    assert {record[1:] for record in seen} == {before}
    printed = capsys.readouterr()
    assert not printed.out and ("training" in printed.err) == bool(settings)


def test_an_option_is_named_as_its_reader_would_type_it():
    def named():
        return [option("time_unit", "ms"), option("overwrite", True), option("given", ["a b", "c"])]

    assert named() == ['time_unit="ms"', "overwrite=True", "given=['a b', 'c']"]
    with naming_flags():
        assert named() == ["--time-unit ms", "--overwrite", "--given 'a b' c"]
