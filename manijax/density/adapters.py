"""A density as another library's distribution. Each library is imported only when it is used."""

import importlib.util
from typing import Any

from manijax.density.base import Density


def to_numpyro(density: Density) -> Any:
    """A numpyro distribution, for a likelihood, a prior, or if it is reparameterised, a guide.

    It needs the extra ``manijax[numpyro]``. MCMC and the automatic guides move a latent point as a
    free array that is projected onto the set, so their ELBO is off by a constant.
    """
    if not isinstance(density, Density):
        raise TypeError(f"expected a density.Density, got {type(density).__name__}")
    if importlib.util.find_spec("numpyro") is None:
        raise ImportError("to_numpyro needs numpyro: pip install 'manijax[numpyro]'")
    from manijax.density._numpyro import Adapted

    return Adapted(density)
