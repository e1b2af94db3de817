"""Find the terms that a fit lacks, by what its errors have in common.

A term adds a random function to the rows of each group. If it is needed, the errors of
two rows of a group agree as far as their basis functions do. That is the score test
for a variance component (Lin, 1997), which costs one pass over the rows.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._checks import Floats, Ints
from ._clocks import calendar_day
from ._features import as_columns
from ._labels import FEW_LEVELS
from ._problem import Extra, Extras, spaced_rows
from ._smoother import Smoother
from ._solution import Solution, Task

# A term is added if the errors show it by so many standard errors, and it would explain
# this share of their variance.
_SURE, _WORTH = 5.0, 0.05


class _Candidate(NamedTuple):
    """A term with the ``basis`` (k, n) for each of the groups ``codes`` (n,)."""

    extra: Extra
    codes: Ints
    basis: Floats


def with_missing_terms(task: Task, solution: Solution) -> Extras:
    """Return the extras of a task's problem, with those that its errors ask for."""
    smoother, errors = solution.smoother, solution.errors
    if errors is None:
        mean, variance = smoother.left_out
        noise = smoother.noise / smoother.equations.weight
        errors = (smoother.response - mean) / np.sqrt(noise + variance)
    limit = 10 * np.abs(errors).mean()
    errors = errors.clip(-limit, limit)
    errors = (errors - errors.mean()) / (errors.std() or 1.0)
    extras = task.problem.extras
    scores = {
        candidate.extra: _score(candidate, errors)
        for candidate in _candidates(task)
        if candidate.extra not in extras.terms
    }
    # Among many candidates, some stand out by chance.
    sure = max(_SURE, 1.5 * np.log(len(scores) + 1))
    if not extras.of_kind("value"):
        for extra, freedom in _memorised(task, smoother):
            scores[extra] = scores.get(extra, 0.0) + sure + freedom
    found = sorted((e for e in scores if scores[e] > sure), key=lambda e: -scores[e])
    # Columns that tell the same subjects apart, or rise together, show the same term.
    best = {(e.kind, e.by, e.column * (e.kind == "curve")): e for e in found[::-1]}
    return replace(extras, terms=extras.terms | set(best.values()))


def _memorised(task: Task, smoother: Smoother) -> Iterator[tuple[Extra, float]]:
    """Yield the columns whose recurring values the curves have learned one by one.

    Each comes with the degrees of freedom spent. Their errors then show nothing. The
    curves may be those of any column that is the same wherever the value is, as a
    subject's traits are beside its serial number.
    """
    numbers, roles, n = task.features.numbers, task.design.roles, len(task.problem.y)
    is_smooth = np.isin(roles.kind, ["line", "log", "curve"]) & (roles.sign == 0)
    learned = (1 - smoother.posterior.diagonal() / smoother.prior())[is_smooth]
    freedom = np.bincount(roles.owner[is_smooth], learned, task.features.n_features)
    values = task.features.values(as_columns(task.problem.parsed))
    table = np.nan_to_num([values[j] for j in numbers.columns])
    rows = spaced_rows(n, 300)
    for j, own in zip(numbers.columns.tolist(), table, strict=True):
        _, first, codes = np.unique(own, True, True)
        if FEW_LEVELS / 2 <= len(first) <= n / 2 and freedom[j] > 1:
            follows = np.all(table[:, rows] == table[:, first[codes[rows]]], axis=1)
            if (spent := freedom[numbers.columns[follows]].sum()) > len(first) / 2:
                yield Extra("value", j), spent


def _score(candidate: _Candidate, errors: Floats) -> float:
    """Return the standard errors by which a term shows, or 0 if it is too small."""
    codes, basis = candidate.codes + 1, candidate.basis * (candidate.codes >= 0)

    def over_pairs(values: Floats) -> float:
        """Add up the products of the values of two different rows of a group."""
        return float(np.square(np.bincount(codes, values)).sum() - values @ values)

    agreement = sum(over_pairs(function * errors) for function in basis)
    expected = sum(over_pairs(one * other) for one in basis for other in basis)
    size = np.square(basis).sum(axis=0).mean()
    if expected < size**2 or agreement * size < _WORTH * expected:
        return 0.0
    return float(agreement / np.sqrt(2 * expected + 1e-300))


def _candidates(task: Task) -> Iterator[_Candidate]:
    problem, features, n = task.problem, task.features, len(task.problem.y)
    columns, numbers = as_columns(problem.parsed), features.numbers
    values, ones = features.values(columns), np.ones((1, n))
    clocks = [clock.column for clock in features.clocks]
    free = [j for j in numbers.columns[numbers.sign == 0].tolist() if j not in clocks]

    def cosines(j: int, frequencies: list[int]) -> Floats:
        known = (codes := codes_of(values[j])) >= 0
        counts = np.bincount(codes[known], minlength=1)
        rank = (counts.cumsum() - (counts - 1) / 2)[codes]
        waves = np.cos(np.pi * np.c_[frequencies] * rank / rank.max()) * known
        return (waves - waves.sum(axis=1, keepdims=True) / max(known.sum(), 1)) * known

    def codes_of(keys: Floats) -> Ints:
        return np.where(np.isnan(keys), -1, np.unique(keys, return_inverse=True)[1])

    for j in free:
        codes = codes_of(values[j])
        if 1 < codes.max() < n / 2:
            yield _Candidate(Extra("value", j), codes, ones)
        if codes.max() > 1 and numbers.n_waves[numbers.columns == j] < FEW_LEVELS / 2:
            yield _Candidate(Extra("curve", j), 0 * codes, cosines(j, [2, 3, 4]))
    for clock in features.clocks:
        if clock.seasons:
            days = codes_of(calendar_day(values[clock.column]))
            yield _Candidate(Extra("day", clock.column), days, ones)

    waves: dict[int, Floats] = {}
    for grouping, (codes, _) in zip(
        features.groupings, features.levels(columns), strict=True
    ):
        by = grouping.column
        if by in clocks or by in problem.nested_columns or codes.max() < 1:
            continue
        # The flexible methods learn the interactions of a few levels well.
        for j in clocks[:1] + free * bool(codes.max() >= FEW_LEVELS):
            if j not in waves:
                waves[j] = cosines(j, [1, 2, 3] if j in clocks else [1])
            if j != by:
                yield _Candidate(Extra("slope", j, by), codes, waves[j])
