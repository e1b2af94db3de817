"""Fit tables twice, with one change that should not hurt, and list those that do.

    python -m benchmarks.robustness.relations --method mdn --real 40 --sizes

No truth is needed. A change does harm if the test CRPS rises by over 20%, or if the
coverage of 90% intervals falls by over 0.12. changes.py has the changes, of
which another seed is the control. Today's code against the last release counts as one
too, where that release's results are recorded under the label <method>_<release>.

The real tables are the first of the half "develop" that have 40 training rows or more.
The generated ones are those of the first seeds that have no slips and no groups.
Results are appended as they come, and are not computed again without ``--again``.
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count, islice

import numpy as np
import pandas as pd

import skdistreg
from benchmarks.accuracy import real_tables
from benchmarks.common import broad
from benchmarks.common.broad import Task
from benchmarks.common.methods import ESTIMATORS
from benchmarks.common.simple_models import SLACK
from benchmarks.common.store import Ledger, Row
from benchmarks.robustness.changes import CHANGES, SIZES
from benchmarks.robustness.generator import generate
from skdistreg.distributions import Distribution

MOST_RISE, MOST_FALL = 1.2, 0.12
FEWEST_ROWS = 40


def figures(method: str, task: Task) -> Row:
    """Return the coverage, and the CRPS as a share of that of ignoring X."""
    measured = broad.measure(method, task)
    marginal = Distribution.from_draws(task.y[None])[np.zeros(len(task.y_test), int)]
    return {
        "crps": measured["crps"] / (marginal.crps(task.y_test).mean() + 1e-300),
        "coverage": measured.get("coverage", 0.0),
    }


def compare(before: Row, after: Row) -> Row:
    """Return the figures of a pair, and whether the change did harm."""
    ratio = (after["crps"] + SLACK) / (before["crps"] + SLACK)
    fall = before["coverage"] - after["coverage"]
    return {
        **{f"{name}_before": before[name] for name in ("crps", "coverage")},
        **{name: after[name] for name in ("crps", "coverage")},
        "ratio": ratio,
        "harms": bool(ratio > MOST_RISE or fall > MOST_FALL),
    }


def applies(change: str, method: str) -> bool:
    """Tell whether an estimator can take a change."""
    model = getattr(skdistreg, ESTIMATORS[method])()
    if change == "second output":
        return bool(model.__sklearn_tags__().target_tags.multi_output)
    return change != "calibration" or hasattr(model, "calibrate")


def pairs_of(method: str, task: Task, changes: Iterable[str]) -> Iterator[Row]:
    """Yield the comparison for each of the changes that applies to a task."""
    plain = figures(method, task)
    for change in changes:
        if applies(change, method) and (pair := CHANGES[change](task)):
            sides = (plain if t is task else figures(method, t) for t in pair)
            yield {"change": change} | compare(*sides)


def tables(n_real: int, n_generated: int) -> Iterator[tuple[str, Task]]:
    """Yield the tables by name."""
    names = real_tables.listing().query("half == 'develop'").index
    real = ((name, real_tables.load(name)) for name in names)
    yield from islice((t for t in real if len(t[1].y) >= FEWEST_ROWS), n_real)
    generated = ((f"seed {seed}", generate(seed)) for seed in count())
    yield from islice(
        (
            (name, replace(task, given={}))
            for name, task in generated
            if len(task.y) >= FEWEST_ROWS and "groups" not in task.given
        ),
        n_generated,
    )


def against_release(own: pd.DataFrame, released: pd.DataFrame) -> pd.DataFrame:
    """Return the unchanged tables of two runs as pairs."""
    if released.empty or own.equals(released):
        return own[:0]
    old, new = (
        results.query("change == 'another seed'")
        .set_index("table")[["crps_before", "coverage_before"]]
        .set_axis(["crps", "coverage"], axis=1)
        .to_dict("index")
        for results in (released, own)
    )
    return pd.DataFrame(
        {"table": table, "change": "this release"} | compare(old[table], new[table])
        for table in new
        if table in old
    )


def read(args: argparse.Namespace, label: str) -> Ledger:
    return Ledger(args.results / f"{label}.csv", ["table"])


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = broad.make_parser(__doc__, "relations")
    parser.add_argument("--real", type=int, default=40, help="how many tables")
    parser.add_argument("--generated", type=int, default=10, help="how many tables")
    parser.add_argument("--sizes", action="store_true", help="step past each size too")
    parser.add_argument("--changes", nargs="+", choices=CHANGES, default=list(CHANGES))
    args = parser.parse_args(argv)
    ledger = read(args, args.label or args.method)
    for name, task in tables(args.real, args.generated):
        if ledger.is_due({"table": name}, args.again):
            rows = list(pairs_of(args.method, task, args.changes))
            ledger.record({"table": name}, rows)
    for name, (make, size) in SIZES.items() if args.sizes else ():
        if ledger.is_due({"table": name}, args.again):
            sides = (figures(args.method, make(size + step)) for step in (0, 1))
            ledger.record({"table": name}, [{"change": "size"} | compare(*sides)])

    released = read(args, f"{args.method}_{broad.LAST_RELEASE}").read()
    results = ledger.read()
    results = pd.concat([results, against_release(results, released)])
    harms = results["harms"].astype(bool)
    print(results[harms].drop(columns="harms").round(2).to_string(index=False))
    by_change = harms.groupby(results["change"].to_numpy()).agg(["sum", "size"])
    print(by_change.set_axis(["harmed", "pairs"], axis=1).to_string())
    print(f"{harms.sum()} of {len(harms)} pairs are harmed, or {harms.mean():.1%}.")


if __name__ == "__main__":
    main()
