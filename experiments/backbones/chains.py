"""Protein chains as sequences of (φ, ψ), and backbones built from those."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from manijax.geometry import se3, so3

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
# Any other letter, such as X, is one more kind.
KINDS = len(AMINO_ACIDS) + 1
# Engh and Huber (1991): the bonds N-CA, CA-C and C-N in ångströms, and the angle at each one's end.
_BONDS = (1.458, 1.525, 1.329)
_BENDS = np.radians([111.2, 116.2, 121.7])


class Chain(NamedTuple):
    """Without its two end residues, each of which lacks an angle."""

    amino_acids: Int[np.ndarray, " residues"]
    angles: Float[np.ndarray, "residues 2"]


def dihedrals(atoms: Float[np.ndarray, "atoms 3"]) -> Float[np.ndarray, " atoms-3"]:
    bonds = np.diff(atoms, axis=0)
    a, b, c = bonds[:-2], bonds[1:-1], bonds[2:]
    sine = np.linalg.norm(b, axis=1) * np.vecdot(a, np.cross(b, c))
    return np.arctan2(sine, np.vecdot(np.cross(a, b), np.cross(b, c)))


def torsions(atoms: Float[np.ndarray, "residues 3 3"]) -> Float[np.ndarray, "residues-2 2"]:
    """From each residue's N, CA and C."""
    return dihedrals(atoms.reshape(-1, 3))[2:-1].reshape(-1, 3)[:, :2]


def read(folder: Path, listing: str, most: int | None = None) -> list[Chain]:
    chains = []
    for name in (folder / listing).read_text().split()[:most]:
        letters, _, *rows = (folder / "train_val" / f"{name}.txt").read_text().splitlines()
        atoms = np.loadtxt(rows)[:, :9].reshape(len(letters), 3, 3)
        kinds = np.array([AMINO_ACIDS.find(letter) % KINDS for letter in letters])
        chains.append(Chain(kinds[1:-1], torsions(atoms)))
    return chains


def padded(chains: Sequence[Chain]) -> dict[str, np.ndarray]:
    """A batch for ``SequenceDensity.loss``."""
    lengths = np.array([len(chain.angles) for chain in chains])
    mask = np.arange(lengths.max()) < lengths[:, None]
    x = np.zeros((*mask.shape, 2), np.float32)
    features = np.zeros(mask.shape, np.int32)
    x[mask] = np.concatenate([chain.angles for chain in chains])
    features[mask] = np.concatenate([chain.amino_acids for chain in chains])
    return {"x": x, "features": features, "mask": mask}


def frames(angles: Float[ArrayLike, "*batch residues 2"]) -> Float[Array, "*batch residues 3 4 4"]:
    """A frame at each residue's CA, its C and the next N, with ideal bonds and trans peptides.

    A link turns about its bond, which lies along x, moves along it, and bends toward the next.
    """
    angles = jnp.asarray(angles)
    *batch, residues, _ = angles.shape
    twists = jnp.concatenate([angles, jnp.full((*batch, residues, 1), jnp.pi)], -1)
    bends = jnp.broadcast_to(jnp.pi - jnp.asarray(_BENDS), twists.shape)
    bonds = jnp.outer(jnp.array(_BONDS), jnp.array([1.0, 0, 0]))
    links = se3.from_parts(so3.from_euler("XZ", jnp.stack([twists, bends], -1)), bonds)
    chain = se3.forward_kinematics(links.reshape(*batch, -1, 4, 4), range(-1, 3 * residues - 1))
    return chain.reshape(links.shape)


def helix_lengths(
    angles: Float[np.ndarray, "chains residues 2"], mask: Bool[np.ndarray, "chains residues"]
) -> Int[np.ndarray, " helices"]:
    """Of each run of four or more residues in the right-handed helix's part of the plot."""
    phi, psi = np.degrees(np.nan_to_num(angles)).transpose(2, 0, 1)
    helical = mask & (np.abs(phi + 65) < 35) & (np.abs(psi + 40) < 35)
    edges = np.diff(np.pad(helical, [(0, 0), (1, 1)]).astype(int)).ravel()
    lengths = np.flatnonzero(edges < 0) - np.flatnonzero(edges > 0)
    return lengths[lengths >= 4]
