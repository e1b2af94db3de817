"""Which rows are shared out between training and validation, and which stay whole."""

import numpy as np
import pandas as pd
import pytest

from tests.encoding.helpers import fit

RNG = np.random.default_rng(0)
N = 500
PEOPLE = pd.DataFrame(
    {
        "age": RNG.integers(18, 80, N),
        "sex": RNG.choice(["f", "m"], N),
        "school": RNG.integers(1, 6, N),
        "region": RNG.choice(list("NESW"), N),
    }
)
SCORE = np.round(RNG.normal(40, 8, N))
SURVEY_WEIGHT = np.round(RNG.lognormal(7, 0.6, N))
STATE, YEAR = np.divmod(np.arange(300), 10)
PANEL = pd.DataFrame({"state": pd.Categorical(STATE), "year": 2000 + YEAR})
NUMBERS = RNG.normal(size=(300, 3))
LEVEL = RNG.integers(300, size=1200)

# A new row of these tables has new features, or at least a target of its own.
WHOLE = {
    "survey": (PEOPLE, SCORE, SURVEY_WEIGHT),
    "survey of yes or no": (PEOPLE, SCORE > 40, SURVEY_WEIGHT),
    "copies from a join": (PEOPLE, SCORE, RNG.integers(1, 5, N)),
    "panel by population": (PANEL, NUMBERS[:, 0], 1000 * (1 + STATE)),
    "few means by group size": (NUMBERS[:28, 1:], NUMBERS[:28, 0], 20 + np.arange(28)),
    "six copies of each row": (
        NUMBERS[:, 1:].repeat(6, 0),
        NUMBERS[:, 0].repeat(6),
        None,
    ),
    "very uneven weights": (
        NUMBERS[:120, 1:],
        NUMBERS[:120, 0],
        np.round(np.exp(10 + 1.8 * NUMBERS[120:240, 0])),
    ),
}
# Rows of these recur.
SHARED = {
    "tally": (PANEL[["state"]].iloc[:40:5], [0, 1] * 4, 30 + np.arange(8)),
    "tally of shares": (PANEL[["state"]].iloc[:40:5], [0, 1] * 4, np.arange(1, 9) / 36),
    "lookup": (PANEL[["state"]].iloc[::10], NUMBERS[:30, 0], np.full(30, 50)),
    "few rows, many copies": (NUMBERS[LEVEL % 12, 1:], NUMBERS[LEVEL % 12, 0], None),
    "rare exceptions": (
        NUMBERS[LEVEL],
        (LEVEL % 2 == 0) ^ (RNG.random(1200) < 0.05),
        None,
    ),
    "one row outweighs all": (NUMBERS[:, 1:], NUMBERS[:, 0], np.r_[5000, [1] * 299]),
}


def shared_weight(X, y, weight):
    """Return the share of the weight that lies in rows which are cut into parts."""
    rows = fit(X, np.asarray(y, float), weight)[1]
    return np.average(rows.n_parts > 1, weights=rows.weight)


@pytest.mark.parametrize("table", WHOLE)
def test_weights_alone_do_not_put_a_row_on_both_sides(table):
    assert shared_weight(*WHOLE[table]) < 0.25


@pytest.mark.parametrize("table", SHARED)
def test_rows_that_recur_are_shared_out(table):
    assert shared_weight(*SHARED[table]) > 0.8
