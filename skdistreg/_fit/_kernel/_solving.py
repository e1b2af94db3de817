"""Condition processes on the known rows, in cells if one solve cannot hold them."""

from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from ..._checks import Floats, Ints
from ..._forecast._kernel._covariance import Embedded, covariance, tiles
from ..._forecast._kernel._ensemble import Cell, TrainingSet, closeness
from ..._forecast._kernel._inputs import Inputs
from ..._forecast._kernel._process import Process
from ..._threads import one_thread
from ._sample import Sample

CELL_ROWS = 2400  # in each of several cells; a single one may have a quarter more


def exact_enough(rows: Embedded, precision: Floats) -> str:
    """Return the type in which rounding errors stay far below these rows' noise."""
    is_coarse = np.all(rows.noise / precision > 3e-4 * rows.variance())
    return "float32" if is_coarse else "float64"


def with_dtype(process: Process, sample: Sample) -> Process:
    """Return the process in the type that is exact enough for the known rows."""
    dtype = exact_enough(process.embed(sample.inputs), sample.known.precision)
    return replace(process, dtype=dtype)


def inverse_root(matrix: Floats) -> Floats:
    """Return the triangular R with RᵀR = K⁻¹, given the upper triangle of K.

    If rounding has left K singular, its diagonal is raised in place.
    """
    factorise, invert = get_lapack_funcs(("potrf", "trtri"), (matrix,))
    for power in range(1, 17):
        factor, failed = factorise(matrix.T, lower=True)
        if not failed and len(matrix) <= 500:  # where this is up to twice as fast
            unit = np.eye(len(matrix), dtype=matrix.dtype, order="F")
            return get_blas_funcs("trsm", (unit,))(
                1, factor, unit, lower=True, overwrite_b=True
            )
        if not failed:
            return invert(factor, lower=True, overwrite_c=True)[0]
        np.einsum("ii->i", matrix)[:] *= 1 + np.finfo(matrix.dtype).eps * 10.0**power
    raise FloatingPointError("The covariance of the training rows is not finite.")


@one_thread()
def solve(process: Process, known: TrainingSet, inputs: Inputs, rows: Ints) -> Floats:
    """Condition a process on some of the known rows, whose ``inputs`` are given.

    Return the coefficients and the left-out means, as in a `Cell`, their standardised
    errors, and the part of their variance that is not noise, as (4, m).
    """
    embedded, y = process.embed(inputs), known.targets[rows]
    noise, own_noise = embedded.noise, embedded.noise / known.precision[rows]
    matrix = np.zeros((len(y), len(y)), process.dtype)
    for tile in tiles(len(y)):
        matrix[tile, tile.start :] = covariance(
            embedded, embedded, process.dtype, tile, tile.start
        )
    np.einsum("ii->i", matrix)[:] += own_noise
    root = inverse_root(matrix)
    alpha = (root.T @ (root @ y.astype(root.dtype))).astype(np.float64)
    diagonal = np.vecdot(root.T, root.T).astype(np.float64)
    # The other copies of a row stay, and take back a part of its residual.
    variance = np.maximum(1 / diagonal - own_noise, 0)
    residuals = alpha / diagonal * noise / (noise + variance * known.copies[rows])
    group = known.group[rows]
    for label in np.flatnonzero(np.bincount(group) > 1):
        block = root[:, (inside := group == label)].astype(np.float64)
        residuals[inside] = np.linalg.solve(block.T @ block, alpha[inside])
    share = variance / (variance + noise)
    return np.stack([alpha, y - residuals, _surprises(root, alpha, diagonal), share])


def _surprises(root: Floats, alpha: Floats, diagonal: Floats) -> Floats:
    """Return standardised leave-one-out errors, given the `inverse_root`.

    An outlier also raises its neighbours' errors. So the three worst rows are dropped
    one by one, and later rows are judged without them.
    """
    worst: dict[int, float] = {}
    dropped = np.zeros((0, len(alpha)))
    while True:
        sizes = alpha / np.sqrt(np.maximum(diagonal, 1e-12))
        sizes[list(worst)] = 0.0
        if len(worst) == 3 or not sizes.any():
            sizes[list(worst)] = list(worst.values())
            return sizes
        i = int(np.abs(sizes).argmax())
        column = (root.T @ root[:, i] - dropped[:, i] @ dropped) / np.sqrt(
            max(diagonal[i], 1e-12)
        )
        worst[i], dropped = sizes[i], np.vstack([dropped, column])
        alpha, diagonal = alpha - sizes[i] * column, diagonal - column**2


def try_in_blocks(
    processes: list[Process], sample: Sample, size: int, rng: np.random.Generator
) -> Floats:
    """Solve all processes cheaply, on at most four blocks of nearby rows.

    Return the leave-one-out errors, and those over their standard deviations, as
    (2, C, p). Rows outside the blocks have zeros.
    """
    places = processes[0].positions(sample.inputs)
    blocks = cut(places, -(-len(places) // size))
    found = np.zeros((2, len(places), len(processes)))
    for b in rng.permutation(len(blocks))[:4]:
        rows, inputs = blocks[b], sample.inputs.take(blocks[b])
        for j, process in enumerate(processes):
            _, means, surprises, _ = solve(process, sample.known, inputs, rows)
            found[:, rows, j] = sample.known.targets[rows] - means, surprises
    return found


def solve_in_cells(
    processes: list[Process],
    sample: Sample,
    size: int,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> tuple[list[Cell], float]:
    """Return the cells, and the lead's usual share of a forecast's variance."""
    centers, rows = divide(processes[0].positions(sample.inputs), size, rng)
    solved = Parallel(n_jobs if len(rows) > 1 else None)(
        delayed(solve)(process, sample.known, sample.inputs.take(own), own)
        for own in rows
        for process in processes
    )
    solved = np.reshape(solved, (len(rows), len(processes), 4, -1))
    cells = [
        Cell(center, own, found[:, 0].copy(), found[:, 1].copy())
        for center, own, found in zip(centers, rows, solved, strict=True)
    ]
    return cells, np.median(solved[:, 0, 3]).clip(1e-9, 1 - 1e-9)


def cut(places: Floats, n_blocks: int) -> list[Ints]:
    """Cut rows at these places (n, d) into equal blocks, across their widest axes."""
    if n_blocks == 1:
        return [np.arange(len(places))]
    centred, half = places - places.mean(0), n_blocks // 2
    order = np.argsort(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1])
    halves = np.split(order, [len(places) * half // n_blocks])
    pairs = zip(halves, (half, n_blocks - half), strict=True)
    return [rows[block] for rows, n in pairs for block in cut(places[rows], n)]


def divide(
    places: Floats, size: int, rng: np.random.Generator
) -> tuple[Floats, list[Ints]]:
    """Return the centres and the rows of cells, for rows at these places (n, d).

    The centres are those of blocks. A cell holds the rows whose nearest centre is its
    own, and is filled up to its ``size`` with those that are closest to its border.
    """
    n = len(places)
    if n <= 1.25 * size:
        return places.mean(0, keepdims=True), [np.arange(n)]
    blocks = cut(places, int(np.ceil(1.6 * n / size)))
    centers = np.stack([places[rows].mean(0) for rows in blocks])
    close, cells = closeness(places, centers), []
    home, best = close.argmax(1), close.max(1)
    for c, center in enumerate(centers):
        apart = np.linalg.norm(centers - center, axis=1)[home] + 1e-12
        beyond = (best - close[:, c]) / apart
        cells.append(np.sort(np.lexsort((rng.random(n), beyond))[:size]))
    return centers, cells
