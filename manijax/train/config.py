"""The settings of a training run."""

from dataclasses import dataclass
from typing import Literal

from manijax._core.arrays import at_least


@dataclass(frozen=True, kw_only=True)
class Config:
    """AdamW with gradient clipping, and a schedule.

    With ``optimizer=``, `fit` uses none of the rate, the decay, the clipping and the schedule.

    Attributes:
        epochs: the most epochs to run. Validation follows each.
        steps_per_epoch: batches in an epoch, drawn with replacement. By default an epoch is one
            shuffled pass over the data, less the last part-filled batch.
        schedule: ``"cosine"`` warms up over the first 3% of the steps, then decays to 0.
            ``"plateau"`` multiplies the rate by ``plateau_factor``, 1 at most, once more than
            ``plateau_patience`` epochs in a row bring no gain, as PyTorch does.
        patience: stop after this many epochs in a row with no new best loss.
        clip_norm: the largest global norm of a gradient.
        beta2: the decay of Adam's second moment. As a density sharpens, one gradient grows a
            thousandfold, and clipping shrinks all others. Adam undoes that only once it forgets
            their earlier size, which at the usual 0.999 takes longer than most runs.
        progress: print the epoch and the loss on standard error, every few seconds.
    """

    epochs: int = 100
    batch_size: int = 128
    steps_per_epoch: int | None = None
    learning_rate: float = 2e-3
    weight_decay: float = 1e-4
    clip_norm: float = 1.0
    beta2: float = 0.99
    schedule: Literal["cosine", "plateau"] = "cosine"
    plateau_patience: int = 15
    plateau_factor: float = 0.5
    patience: int | None = None
    seed: int = 0
    progress: bool = False

    def __post_init__(self) -> None:
        counts = ("epochs", "batch_size", "steps_per_epoch", "patience")
        at_least(1, **{n: getattr(self, n) for n in counts if getattr(self, n) is not None})
        at_least(0, plateau_patience=self.plateau_patience)
        if self.schedule not in ("cosine", "plateau"):
            raise ValueError(f"schedule must be 'cosine' or 'plateau', got {self.schedule!r}")
        if not 0 <= self.beta2 < 1:
            raise ValueError(f"beta2 must be at least 0 and below 1, got {self.beta2}")
        for name in ("learning_rate", "clip_norm", "plateau_factor"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be positive, got {getattr(self, name)}")
