"""Named numbers and categories, as the values that a density is given."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import ndtri

from manijax.tables.columns import Columns

Named = Mapping[str, Any]
Values = Float[np.ndarray, "n columns"]
_SIDES: tuple[Literal["left", "right"], ...] = "left", "right"
Scaling = tuple[tuple[float, ...], tuple[float, ...]]
_MOST_CATEGORIES = 1000


def _missing(name: str, column: np.ndarray) -> None:
    is_number = column.dtype.kind in "iuf"
    bad = ~np.isfinite(column) if is_number else pd.isna(column) | (column.astype(str) == "")
    if bad.any():
        raise ValueError(f"{name} has no value in row {bad.argmax()} (counted from 0)")


def _column(name: str, value: Any, count: int | None) -> np.ndarray:
    column = np.asarray(value)
    if column.dtype == object:
        column = np.asarray(pd.Series(column.ravel()).infer_objects()).reshape(column.shape)
    if column.ndim > 1 or (column.ndim and count not in (None, len(column))):
        raise ValueError(
            f"give {name} one value, or one for each of {count} rows: got {column.shape}"
        )
    _missing(name, column := np.atleast_1d(column))
    return column


def _scaling(column: np.ndarray) -> Scaling:
    """By the deviation; or by rank, where a long tail would squeeze most rows together."""
    if column.std() <= 1.2 * np.ptp(np.quantile(column, [0.25, 0.75])):
        values = np.unique([column.min(), column.max()])
        scaled = (values - column.mean()) / (column.std() or 1)
    else:
        values, rising = (
            np.unique(np.quantile(column, np.linspace(0, 1, 129), method="nearest")),
            np.sort(column),
        )
        ranks = sum(np.searchsorted(rising, values, side) for side in _SIDES)
        scaled = ndtri(ranks / (2 * len(column)))
    return tuple(values.tolist()), tuple(scaled.tolist())


@dataclass(frozen=True)
class Given:
    """For each name, its ``categories``; or for a number, some values and their scaled ones."""

    categories: Mapping[str, tuple[str, ...] | None]
    scalings: Mapping[str, Scaling]

    @staticmethod
    def of(named: Named, count: int) -> "Given":
        """Text and truth values are categories."""
        categories: dict[str, Any] = {}
        scalings: dict[str, Any] = {}
        for name, value in named.items():
            column = _column(name, value, count)
            if column.dtype.kind in "iuf":
                categories[name], scalings[name] = None, _scaling(column.astype(float))
                continue
            categories[name] = tuple(np.unique(column.astype(str)).tolist())
            if len(categories[name]) > _MOST_CATEGORIES:
                raise ValueError(
                    f"{name} has {len(categories[name]):,} categories, and at most "
                    f"{_MOST_CATEGORIES:,} can be given: does it name groups?"
                )
        return Given(categories, scalings)

    @property
    def columns(self) -> Columns:
        return Columns(tuple(len(known or ()) for known in self.categories.values()))

    def values(self, named: Named | None, count: int) -> Values:
        if set(named := named or {}) != set(self.categories):
            wanted = ", ".join(self.categories) or "nothing"
            raise ValueError(f"this density is given {wanted}, got {', '.join(named) or 'nothing'}")
        values = np.zeros((count, len(named)), np.float32)
        for k, (name, known) in enumerate(self.categories.items()):
            column = _column(name, named[name], count)
            values[:, k] = self._codes(name, column) if known else self._scaled(name, column)
        return values

    def _codes(self, name: str, column: np.ndarray) -> np.ndarray:
        known = self.categories[name] or ()
        if (unseen := (codes := pd.Index(known).get_indexer(column.astype(str))) < 0).any():
            listed = ", ".join(known[:20]) + (", ..." if len(known) > 20 else "")
            value = str(column[unseen.argmax()])
            raise ValueError(f"{name} was never {value!r} in training: it was {listed}")
        return codes

    def _scaled(self, name: str, column: np.ndarray) -> np.ndarray:
        values, scaled = self.scalings[name]
        least, most = values[0], values[-1]
        try:
            _missing(name, column := column.astype(float))
        except ValueError as error:
            raise ValueError(f"{name} must be a number: {error}") from None
        if outside := np.count_nonzero(np.abs(column - (least + most) / 2) > 0.75 * (most - least)):
            message = "%s is well outside %g to %g, its range in training, in %d of %d rows: "
            message += "the density there is a guess"
            logging.getLogger("manijax").warning(message, name, least, most, outside, len(column))
        beyond = (column - np.clip(column, least, most)) * np.ptp(scaled) / (most - least or np.inf)
        return np.interp(column, values, scaled) + np.clip(beyond, -1e4, 1e4)

    def named(self, values: Values) -> dict[str, np.ndarray]:
        found = {}
        for column, (name, known) in zip(np.asarray(values, float).T, self.categories.items()):
            if known:
                found[name] = np.array(known)[column.astype(int)]
            else:
                found[name] = np.interp(column, *self.scalings[name][::-1])
        return found
