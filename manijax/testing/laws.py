"""How a broken law is reported, and when two random estimates agree."""

import numpy as np
from jaxtyping import Float


def require(holds: object, law: str) -> None:
    if not holds:
        raise AssertionError(law)


def agree(ours: Float[np.ndarray, "n k"], theirs: Float[np.ndarray, "n k"]) -> bool:
    """Whether each column has one mean in both, as far as its noise can tell."""
    noise = np.sqrt((ours.var(0) + theirs.var(0)) / len(ours))
    return bool(np.all(np.abs(ours.mean(0) - theirs.mean(0)) <= 4.5 * noise + 1e-4))
