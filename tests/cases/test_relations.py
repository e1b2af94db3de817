"""A quick run of the benchmark of harmless changes."""

from dataclasses import replace

import pytest

from benchmarks.robustness import relations
from benchmarks.robustness.changes import CHANGES
from benchmarks.robustness.generator import generate

SEEDS = [0, 3, 6]


@pytest.mark.parametrize(
    ("method", "params", "seeds"),
    [
        ("additive", {}, SEEDS),
        ("distributional", {"effort": 0.05}, SEEDS[:1]),
        pytest.param(
            "distributional", {"effort": 0.1}, SEEDS, marks=pytest.mark.thorough
        ),
        pytest.param("weighted", {"max_iter": 30}, SEEDS, marks=pytest.mark.thorough),
        pytest.param("mdn", {"max_iter": 30}, SEEDS, marks=pytest.mark.thorough),
    ],
)
def test_no_harmless_change_hurts(method, params, seeds):
    for seed in seeds:
        task = generate(seed)
        task = replace(task, given={}, params=task.params | params)
        pairs = list(
            relations.pairs_of(method, task, CHANGES.keys() - {"second output"})
        )
        assert len(pairs) > 6
        assert not [pair for pair in pairs if pair["harms"]]


def test_harm_is_a_higher_crps_or_a_lower_coverage():
    before = {"crps": 0.5, "coverage": 0.9}
    after = [{"crps": 0.55, "coverage": 0.8}, {"crps": 0.65}, {"coverage": 0.75}]
    harms = [relations.compare(before, before | own)["harms"] for own in after]
    assert harms == [False, True, True]
