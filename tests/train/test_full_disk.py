import subprocess
import sys

SCRIPT = """
import resource, signal, sys
import jax, numpy as np
from manijax import train

def run(folder):
    loss = lambda model, batch, key: ((model - batch.mean()) ** 2).mean()
    config = train.Config(epochs=3, batch_size=4)
    start = np.random.default_rng(0).normal(size=20_000).astype("f")
    return train.fit(start, loss, np.ones(4, "f"), config=config, checkpoint=folder)[0]

wanted = run(None)
jax.config.update("jax_persistent_cache_min_compile_time_secs", 1e9)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
assert (run(sys.argv[1]) == wanted).all()
"""


def test_training_outlives_a_checkpoint_that_cannot_be_written(tmp_path):
    done = subprocess.run([sys.executable, "-c", SCRIPT, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (line,) = done.stderr.splitlines()
    assert "cannot write a checkpoint (File too large)" in line
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
