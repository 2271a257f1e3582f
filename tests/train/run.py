"""A small training run in a process of its own: ``run.py OUT [OPTION=VALUE]...``."""

import os
import signal
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from manijax import train
from manijax.train import checkpoint

RANDOM = np.random.default_rng(0)
X = np.float32(RANDOM.normal(size=(64, 3)))
Y = X @ np.float32([1, -2, 0.5])


def loss(w, batch, key):
    noise = 0 if key is None else 0.1 * jax.random.normal(key, batch[1].shape)
    return jnp.mean(((batch[0] * w).sum(1) + noise - batch[1]) ** 2)


def weights(folder=None, x=X, **settings):
    config = train.Config(epochs=8, batch_size=16, learning_rate=0.1, **settings)
    w, history = train.fit(jnp.zeros(3), loss, (x, Y), (x, Y), config, checkpoint=folder)
    return np.r_[w, history.valid_loss]


def die_while_saving(epoch):
    """SIGKILL when the files of that epoch are written, but are not yet in their place."""
    save = checkpoint.Checkpoint.save

    def always(self, *args, last):
        save(self, *args, last=True)

    def watch(event, args):
        if event == "os.rename" and Path(args[1]).name == epoch:
            os.kill(os.getpid(), signal.SIGKILL)

    checkpoint.Checkpoint.save = always
    sys.addaudithook(watch)


if __name__ == "__main__":
    options = dict(word.split("=") for word in sys.argv[2:])
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", int(options.get("devices", 1)))
    if "port" in options:
        address = f"127.0.0.1:{options['port']}"
        jax.distributed.initialize(
            address,
            2,
            int(options["process"]),
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )
    if "kill" in options:
        die_while_saving(options["kill"])
    np.save(sys.argv[1], weights(options.get("checkpoint")))
