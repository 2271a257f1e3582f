"""Some rows of a source that stays on disk."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Int


@dataclass(frozen=True, eq=False)
class Subset:
    """``source[rows]``, read only as `fit` asks for its batches."""

    source: Any
    rows: Int[np.ndarray, " rows"]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.source.shape[1:])

    @property
    def dtype(self) -> np.dtype:
        return self.source.dtype

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.source[self.rows[rows]]
