"""The table of a forecast's radii."""

from os import PathLike

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from manijax.data.tabular import write_csv


def write_uncertainty(
    path: str | PathLike[str],
    times: Float[np.ndarray, " n"],
    radius_deg: Float[np.ndarray, " n"],
    samples: Float[np.ndarray, "samples n 3 3"] | None = None,
) -> None:
    """Write a CSV table: a row for each time, or for each sample at each time."""
    columns = {"time": times, "radius_90_deg": radius_deg}
    if samples is not None:
        q = Rotation.from_matrix(samples.swapaxes(0, 1).reshape(-1, 3, 3)).as_quat(canonical=True)
        columns = {name: np.repeat(values, len(samples)) for name, values in columns.items()}
        columns |= dict(zip(("qx", "qy", "qz", "qw"), q.T))
    write_csv(path, columns, "%.9f")
