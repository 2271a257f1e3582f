"""Named numbers and categories, as the covariates that a density is given."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from scipy.special import ndtri

from manijax._core.text import listed, printable
from manijax.density.estimators.covariates import Covariates

Named = Mapping[str, Any]
Values = Float[np.ndarray, "n columns"]
Flags = Bool[np.ndarray, " n"]
# Some of a number's values, and what each is scaled to.
Scaling = tuple[tuple[float, ...], tuple[float, ...]]
_MOST_CATEGORIES = 1000
# The share of rows whose numbers count as near.
_NEAR = 0.2


def _is_number(column: np.ndarray) -> bool:
    return column.dtype.kind in "iuf"


def _check_whole(name: str, column: np.ndarray) -> None:
    if _is_number(column):
        missing = ~np.isfinite(column)
    else:
        missing = pd.isna(column) | (column.astype(str) == "")
    if missing.any():
        raise ValueError(f"{name} has no value in row {missing.argmax()} (counted from 0)")


def as_column(name: str, value: Any, count: int) -> np.ndarray:
    """One value, or one for each of ``count`` rows."""
    column = np.asarray(value)
    if column.dtype == object:
        column = np.asarray(pd.Series(column.ravel()).infer_objects()).reshape(column.shape)
    if column.shape not in ((), (count,)):
        raise ValueError(
            f"give {name} one value, or one for each of {count} rows: got {column.shape}"
        )
    _check_whole(name, np.atleast_1d(column))
    return np.broadcast_to(column, count)


def _scaling(column: np.ndarray) -> Scaling:
    """By the deviation; or by rank, where a long tail would squeeze most rows together."""
    if column.std() <= 1.2 * np.ptp(np.quantile(column, [0.25, 0.75])):
        values = np.unique([column.min(), column.max()])
        scaled = (values - column.mean()) / (column.std() or 1)
    else:
        values = np.unique(np.quantile(column, np.linspace(0, 1, 129), method="nearest"))
        rising = np.sort(column)
        ranks = (np.searchsorted(rising, values) + np.searchsorted(rising, values, "right")) / 2
        scaled = ndtri(ranks / len(column))
    return tuple(values.tolist()), tuple(scaled.tolist())


@dataclass(frozen=True)
class CovariateEncoder:
    """For each name, its ``categories``; or for a number, None and its `Scaling`."""

    categories: Mapping[str, tuple[str, ...] | None]
    scalings: Mapping[str, Scaling]

    @staticmethod
    def of(columns: Mapping[str, np.ndarray]) -> "CovariateEncoder":
        """Text and truth values are categories."""
        categories: dict[str, tuple[str, ...] | None] = {}
        scalings = {}
        for name, column in columns.items():
            if _is_number(column):
                categories[name] = None
                scalings[name] = _scaling(column.astype(float))
                continue
            known = tuple(np.unique(column.astype(str)).tolist())
            if len(known) > _MOST_CATEGORIES:
                raise ValueError(
                    f"{name} has {len(known):,} categories, and at most "
                    f"{_MOST_CATEGORIES:,} can be given: does it name groups?"
                )
            categories[name] = known
        return CovariateEncoder(categories, scalings)

    @property
    def covariates(self) -> Covariates:
        return Covariates(tuple(len(known or ()) for known in self.categories.values()))

    def values(self, named: Named | None, count: int) -> Values:
        named = named or {}
        if set(named) != set(self.categories):
            wanted = ", ".join(self.categories) or "nothing"
            raise ValueError(f"this density is given {wanted}, got {', '.join(named) or 'nothing'}")
        values = np.zeros((count, len(named)), np.float32)
        for k, (name, known) in enumerate(self.categories.items()):
            column = as_column(name, named[name], count)
            values[:, k] = self._codes(name, column) if known else self._scaled(name, column)
        return values

    def _codes(self, name: str, column: np.ndarray) -> np.ndarray:
        known = self.categories[name] or ()
        codes = pd.Index(known).get_indexer(column.astype(str))
        if (codes < 0).any():
            value = str(column[codes.argmin()])
            raise ValueError(f"{name} was never {value!r} in training: it was {listed(known, 20)}")
        return codes

    def _scaled(self, name: str, column: np.ndarray) -> np.ndarray:
        try:
            column = column.astype(float)
            _check_whole(name, column)
        except ValueError as error:
            raise ValueError(f"{name} must be a number: {error}") from None
        values, scaled = self.scalings[name]
        least = values[0]
        most = values[-1]
        outside = np.count_nonzero(np.abs(column - (least + most) / 2) > 0.75 * (most - least))
        if outside:
            logging.getLogger("manijax").warning(
                f"{name} is well outside {least:g} to {most:g}, its range in training, "
                f"in {outside} of {len(column)} rows: the density there is a guess"
            )
        slope = np.ptp(scaled) / (most - least or np.inf)
        beyond = slope * (column - np.clip(column, least, most))
        return np.interp(column, values, scaled) + np.clip(beyond, -1e4, 1e4)

    def named(self, values: Values) -> dict[str, np.ndarray]:
        """The inverse of `values`."""
        found = {}
        for column, (name, known) in zip(np.asarray(values, float).T, self.categories.items()):
            if known:
                found[name] = np.array(known)[column.astype(int)]
            else:
                found[name] = np.interp(column, *self.scalings[name][::-1])
        return found

    def _gaps(self, values: Values, given: Named) -> tuple[Flags, Float[np.ndarray, " n"]]:
        """Whether each row has the ``given`` categories, and how far it is from the numbers."""
        wanted = self.values(self.named(np.zeros((1, len(self.categories)))) | dict(given), 1)
        matches = np.ones(len(values), bool)
        distances = np.zeros(len(values))
        for name, gap in zip(self.categories, self.covariates.distances(values, wanted)):
            if name in given and self.categories[name]:
                matches &= gap == 0
            elif name in given:
                distances += gap
        return matches, distances

    def alike(self, values: Values, given: Named) -> Flags:
        """Of the rows with the ``given`` categories, the fifth whose numbers are nearest."""
        matches, distances = self._gaps(values, given)
        if not matches.any():
            return matches
        return matches & (distances <= np.quantile(distances[matches], _NEAR))

    def usual(self, values: Values, given: Named) -> dict[str, Any]:
        """``given``, with the commonest category or the median for the names that it leaves out.

        Each is taken among the rows that have the categories so far, if any do.
        """
        found = dict(given)
        numbers_last = sorted(self.categories, key=self.scalings.__contains__)
        for name in (name for name in numbers_last if name not in given):
            matches, _ = self._gaps(values, found)
            column = self.named(values[matches] if matches.any() else values)[name]
            if name in self.scalings:
                found[name] = float(np.quantile(column, 0.5, method="nearest"))
            else:
                found[name] = str(pd.Series(column).mode()[0])
        return {name: found[name] for name in self.categories}


def describe(given: Named) -> str:
    """For a title or a message, as ``site = north, speed = 3.5``."""
    texts = [value if isinstance(value, str) else f"{value:.4g}" for value in given.values()]
    return printable(", ".join(f"{name} = {text}" for name, text in zip(given, texts)))
