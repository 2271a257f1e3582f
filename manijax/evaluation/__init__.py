"""What every job is checked with: grouped folds, conformal calibration and a table of scores."""

from manijax.evaluation.conformal import AdaptiveConformal, conformal_quantile, conformal_rank
from manijax.evaluation.folds import consecutive_blocks, group_hold_out, group_k_fold
from manijax.evaluation.scores import Column, ScoreTable, spaced

__all__ = [
    "AdaptiveConformal",
    "Column",
    "ScoreTable",
    "conformal_quantile",
    "conformal_rank",
    "consecutive_blocks",
    "group_hold_out",
    "group_k_fold",
    "spaced",
]
