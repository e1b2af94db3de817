"""The neighbours' fast sums, against their definitions."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax

from skdistreg._forecast import Candidates, Lookup

N = 2500


def candidates(n_atoms, groups=None):
    rng = np.random.default_rng(0)
    weight = rng.integers(1, 4, N).astype(float)
    return Candidates(
        features=np.zeros((N, 1)),
        y=np.sort(rng.exponential(size=N))[:, None],
        weight=weight,
        duplicates=weight - 1,
        index=np.arange(N),
        place=rng.permutation(N),
        ticket=np.zeros(N),
        starts=np.r_[0, np.sort(rng.choice(N - 1, n_atoms - 1, replace=False) + 1)],
        n_seen=N,
        group_of_place=groups,
    )


def memory_and_queries(known):
    """Return queries that are twins of candidates, near them, and very far off."""
    rng = np.random.default_rng(1)
    codes = 2 * rng.normal(size=(2, N, 16))
    queries = codes[:, ::36].copy()
    queries[:, 30:] += rng.normal(size=(2, 40, 16))
    queries[:, 65:] *= 30
    return Lookup(candidates=known, codes=codes, sharpness=1.4, twin_bonus=4.0), queries


@pytest.mark.parametrize("n_atoms", [2, 700])
@pytest.mark.parametrize("leave_out", ["nothing", "itself", "its group"])
def test_a_scan_gives_the_softmax_of_the_distances(n_atoms, leave_out):
    known = candidates(n_atoms, np.arange(N) % 7 if leave_out == "its group" else None)
    memory, queries = memory_and_queries(known)
    places = None if leave_out == "nothing" else known.place[::36]
    weight = np.tile(known.weight, (70, 1))
    if leave_out == "itself":
        weight -= known.place == places[:, None]
    if leave_out == "its group":
        weight *= known.place % 7 != places[:, None] % 7
    shares = memory.atom_shares(queries, places)
    for member in range(2):
        gaps = cdist(queries[member], memory.codes[member])
        exact = weight * softmax(4 * (gaps == 0) - 1.4 * np.hypot(gaps, 0.01), axis=1)
        exact = np.add.reduceat(exact / exact.sum(1, keepdims=True), known.starts, 1)
        assert_allclose(shares[:, member], exact, rtol=3e-5, atol=1e-12)


def test_a_scanned_row_does_not_depend_on_its_company():
    memory, queries = memory_and_queries(candidates(700))
    together = memory.atom_shares(queries, None)
    for rows in [0], [64], [50, 3, 33], list(range(7, 40)):
        assert_array_equal(memory.atom_shares(queries[:, rows], None), together[rows])


@pytest.mark.parametrize("n_atoms", [3, 32, 700])
@pytest.mark.parametrize("width", [0.01, 0.16])
def test_blurring_equals_its_matrix(n_atoms, width):
    known = candidates(n_atoms)
    atoms, mass = known.atoms(), np.add.reduceat(known.weight, known.starts)
    target = SimpleNamespace(lower=atoms[0], upper=np.inf, log_scale=None)
    deviation = np.average(abs(atoms - np.average(atoms, weights=mass)), weights=mass)
    kernel = mass * np.exp(-abs(atoms[:, None] - atoms) / (width * deviation))
    kernel[0, 1:] = kernel[1:, 0] = 0  # the bound neither gives nor takes
    matrix = 0.65 * np.eye(n_atoms) + 0.35 * kernel / kernel.sum(1, keepdims=True)
    lookup = Lookup(candidates=known, codes=np.zeros(0), blur=width)
    assert_allclose(lookup.blurred(np.eye(n_atoms), target), matrix, atol=1e-14)
