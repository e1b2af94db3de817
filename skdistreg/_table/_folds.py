"""The one plan by which all methods of a fit hold rows out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._checks import Bools, Ints

FEWEST_ROWS_TO_SPLIT = 10
_LATE_SHARE, _MOST_LATE_ROWS = 0.2, 50_000
_GROUPS_A_FOLD = 200  # that are enough, if the table has many
_SCORED_ROWS = 600  # of a fold of groups, if it has that many


@dataclass(frozen=True)
class Folds:
    """A random ``order`` of n rows, whose consecutive stretches are the folds.

    Methods that hold out unequally many rows therefore agree on the first ones. If the
    rows have groups, ``group`` (n,) numbers those at random, and folds take whole ones.
    """

    order: Ints
    group: Ints | None

    @classmethod
    def draw(cls, n_rows: int, group: Ints | None, seed: int) -> Self:
        """Shuffle the rows, and their groups if they have any."""
        random = np.random.RandomState(seed)
        order = random.permutation(n_rows)
        if group is None:
            return cls(order, None)
        labels, group = np.unique(group, return_inverse=True)
        _check_several_groups(group)
        return cls(order, random.permutation(len(labels))[group])

    def of_members(self, n_members: int, n_held_out: int) -> tuple[Ints, Ints]:
        """Return the rows that each member trains on, and those that it holds out.

        Each member has its own fold, so that together they train on every row.
        """
        if self.group is not None and n_held_out:
            return self._of_groups(self.group, n_members, n_held_out)
        turns = np.stack(
            [np.roll(self.order, -j * n_held_out) for j in range(n_members)]
        )
        return turns[:, n_held_out:], turns[:, :n_held_out]

    def _of_groups(
        self, group: Ints, n_members: int, n_held_out: int
    ) -> tuple[Ints, Ints]:
        """Give each member a fold of whole groups, and some of its rows to score.

        How wrong forecasts are for a new group shows only across many groups, so with
        few of them each fold takes a fifth. Members need equally many rows, so those
        with fewer repeat some.
        """
        order, n_groups = self.order, group.max() + 1
        n_folds = round(min(max(n_groups / _GROUPS_A_FOLD, 5), len(order) / n_held_out))
        n_folds = np.clip(n_folds, 2, n_groups)
        fold = group[order] % n_folds
        held = [order[fold == j % n_folds] for j in range(n_members)]
        train = [order[fold != j % n_folds] for j in range(n_members)]
        n_scored = min(max(map(len, held)), max(n_held_out, _SCORED_ROWS))
        return (
            np.stack([np.resize(rows, max(map(len, train))) for rows in train]),
            np.stack([np.resize(rows, n_scored) for rows in held]),
        )


def latest_rows(
    n_rows: int, group: Ints | None, share: float | None = None
) -> Bools | None:
    """Flag the last of some rows in time order, or return None if they are too few.

    With groups, the last rows are those of the groups that begin last.
    """
    if n_rows < FEWEST_ROWS_TO_SPLIT:
        return None
    size = share * n_rows if share else min(_LATE_SHARE * n_rows, _MOST_LATE_ROWS)
    start = np.arange(n_rows)  # where each row's group begins
    if group is not None:
        _check_several_groups(group)
        _, first, place = np.unique(group, return_index=True, return_inverse=True)
        start = first[place]
    cut = np.sort(start)[-np.clip(round(size), 1, n_rows - 2)]
    return start >= max(cut, 1)


def _check_several_groups(group: Ints) -> None:
    if np.ptp(group) == 0:
        raise ValueError("groups needs at least 2 groups, so that one can be held out.")
