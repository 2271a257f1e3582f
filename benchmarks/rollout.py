"""A roll-out with cached keys and values, beside one whole call of the model for each step.

    python -m benchmarks.rollout --out out/rollout

Both are one compiled loop over a default transformer on SO(3), from a prefix of 10 points.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import tyro
from flax import nnx
from jaxtyping import Array, Float

from benchmarks.timing import jitted, race
from experiments.report import report
from manijax import nn
from manijax.geometry import SO3

Paths = Float[Array, "batch tokens 3 3"]


def uncached(model: nn.Transformer, prefix: Paths, steps: int) -> Paths:
    tokens = prefix.shape[1]
    path = jnp.pad(prefix, [(0, 0), (0, steps), (0, 0), (0, 0)], "edge")

    def step(k: Array, path: Paths) -> Paths:
        return path.at[:, k].set(model(path)[:, k - 1])

    return jax.lax.fori_loop(tokens, tokens + steps, step, path)[:, tokens:]


def main(out: Path = Path("out/rollout"), steps: int = 200) -> None:
    model = nn.Transformer(nn.Exponential(SO3()), causal=True, rngs=nnx.Rngs(0))
    for readout in model.readouts:
        # Small, so that rounding does not grow along the path, and the two must agree.
        readout.kernel[...] = 1e-4 * jax.random.normal(jax.random.key(1), readout.kernel.shape)
    metrics: dict[str, float] = {}
    for batch in (1, 8):
        prefix = SO3().sample(jax.random.key(0), (batch, 10))
        rivals = {
            "cached": jitted(lambda model, x: nn.rollout(model, x, steps), model, prefix),
            "uncached": jitted(lambda model, x: uncached(model, x, steps), model, prefix),
        }
        times = {name: timing.seconds for name, timing in race(rivals, 5).items()}
        metrics |= {f"batch_{batch}/{name}_ms": 1000 * own for name, own in times.items()}
        metrics[f"batch_{batch}/ratio"] = times["uncached"] / times["cached"]
    report(out, {"steps": steps}, metrics)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
