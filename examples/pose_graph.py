"""Close the loops of a drifting trajectory, by Gauss–Newton steps on a graph of poses."""

import jax
import jax.numpy as jnp
import numpy as np

from manijax.geometry import se3

# Three laps of a helix. Each pose is measured from the last one, and from the one a lap before.
n = 36
lap = 12
truth = se3.exp(np.arange(n)[:, None] * np.array([1, 0, 0.05, 0, 0, 2 * np.pi / lap]))
i, j = np.array([(k, k + gap) for gap in (1, lap) for k in range(n - gap)]).T
noise = np.random.default_rng(0).normal(0, 0.02, (len(i), 6))
measured = se3.exp_step(se3.compose(se3.inverse(truth[i]), truth[j]), noise)


@jax.jit
def improve(poses: jax.Array) -> jax.Array:
    predicted = se3.compose(poses[i], measured)
    error = se3.log(se3.compose(se3.inverse(predicted), poses[j]))
    # How each error changes as pose j takes a step. A step of pose i does the opposite.
    slope = se3.left_jacobian_inverse(error) @ se3.adjoint(se3.inverse(predicted))
    jacobian = jnp.einsum("eab,en->eanb", slope, (np.eye(n)[j] - np.eye(n)[i])[:, 1:])
    step = jnp.linalg.lstsq(jacobian.reshape(error.size, -1), -error.ravel())[0]
    return poses.at[1:].set(se3.exp_step(poses[1:], step.reshape(-1, 6)))  # the first is fixed


chain = [truth[0]]
for motion in measured[: n - 1]:
    chain.append(se3.compose(chain[-1], motion))
poses = jnp.stack(chain)
for count in range(5):
    print(f"step {count} error {np.linalg.norm((poses - truth)[:, :3, 3], axis=1).mean():.3f}")
    poses = improve(poses)
