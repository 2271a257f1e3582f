"""Photographs in; each object's orientation out, with a calibrated density."""

from manijax.pose.evaluation import Evaluation, evaluate
from manijax.pose.fitting import fit
from manijax.pose.model import Estimator
from manijax.pose.prediction import Predictions, predict
from manijax.pose.sheet import contact_sheet

__all__ = ["Estimator", "Evaluation", "Predictions", "contact_sheet", "evaluate", "fit", "predict"]
