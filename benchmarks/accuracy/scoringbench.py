"""Score methods on ScoringBench's own folds, beside its published pretrained models.

    python -m benchmarks.accuracy.scoringbench --tables scored --folds 3-4

benchmarks/common/inputs.py says how to get the tables.

Each fit uses one core, and times are CPU seconds. A result is appended to
RESULTS/<method>.csv as its fold ends and is not computed again unless ``--again`` is
given. Defaults are developed on folds 0-2, so folds 3-4 are the fair test.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from benchmarks.accuracy.uci import REGISTRY, parse_splits
from benchmarks.common import inputs, report, runner
from benchmarks.common.problems import Problem, Table
from skdistreg._checks import Floats

N_FOLDS = 5
SEED = 42
MOST_ROWS = 2400, 600  # to train and to test on
REFERENCE = "tabicl_v2"
RESULTS = Path(__file__).parents[1] / "results" / "scoringbench"


def table_names() -> list[str]:
    files = inputs.listing().filter(like="scoringbench/", axis=0).index
    return [Path(file).name.removesuffix(".csv.gz") for file in files]


def fold_rows(n_rows: int, fold: int) -> list[np.ndarray]:
    """Return the training rows and the test rows of one of the benchmark's folds."""
    folds = KFold(N_FOLDS, shuffle=True, random_state=SEED).split(np.arange(n_rows))
    sides = list(list(folds)[fold])
    for side, most in enumerate(MOST_ROWS):
        if len(sides[side]) > most:
            rng = np.random.default_rng(SEED * 10007 + fold + side)
            sides[side] = rng.choice(sides[side], most, replace=False)
    return sides


def load_fold(table: str, fold: int) -> tuple[Problem, Table, Floats]:
    """Return the training problem, the test features and the test target.

    Categorical columns become text. Gaps stay, and nothing is declared of the target.
    """
    file = f"scoringbench/{table}.csv.gz"
    X = inputs.load(file)
    y = X.pop(X.columns[-1]).to_numpy(dtype=float)
    for column in filter(None, inputs.listing().loc[file, "categorical"].split("|")):
        X[column] = X[column].map(str, na_action="ignore").astype(object)
    train, test = fold_rows(len(y), fold)
    return Problem(table, fold, X.iloc[train], y[train]), X.iloc[test], y[test]


def published_scores() -> pd.DataFrame:
    """Return the published CRPS, with the columns of our own results."""
    scores = pd.read_csv(report.PUBLISHED_SCORES / "scoringbench.csv")
    return scores.assign(method=scores["method"] + " (published)")


def ratios(results: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """Return CRPS over the reference's, by table and method, on the folds of both."""
    keys = ["dataset", "split"]
    paired = results.merge(reference[[*keys, "crps"]], on=keys, suffixes=("", "_other"))
    sums = paired.groupby(["dataset", "method"])[["crps", "crps_other"]].sum()
    return (sums["crps"] / sums["crps_other"]).unstack()


def overview(results: pd.DataFrame, by_table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each method, given its results and its `ratios`.

    The ratios cover the tables with a published score; coverage and time cover all.
    """
    means = results.groupby(["method", "dataset"]).mean(numeric_only=True)
    coverage = means["coverage_90"].dropna()
    in_band = coverage.between(0.87, 0.93).groupby("method")
    columns = {
        "tables": by_table.count().astype(str),
        "geometric mean": np.exp(np.log(by_table).mean()),
        "median": by_table.median(),
        "worst": by_table.max(),
        "90% cover": coverage.groupby("method").mean(),
        "within 0.87-0.93": in_band.agg(lambda ok: f"{ok.sum()} of {len(ok)}"),
        "median fit s": means["fit_seconds"].groupby("method").median(),
    }
    return pd.DataFrame(columns).sort_values("geometric mean")


def make_parser(tables: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    for option, names, default in [
        ("--methods", list(REGISTRY), "distributional"),
        ("--tables", ["all", "scored", *tables], "all"),
    ]:
        text = f"of {', '.join(names)} (default: {default})"
        add(
            option,
            nargs="+",
            choices=names,
            default=[default],
            metavar="NAME",
            help=text,
        )
    add("--folds", type=parse_splits, default="0-2", help="of 0-4 (default: 0-2)")
    add("--n-jobs", type=int, default=1, help="fits at once (default: 1)")
    add("--results", type=Path, default=RESULTS)
    add("--again", action="store_true", help="replace results that are recorded")
    add("--parts", action="store_true", help="score each part of a pool too")
    add("--report-only", action="store_true", help="fit nothing")
    return parser


def print_report(results: pd.DataFrame) -> None:
    """Print our results, beside the published ones of the same tables and folds."""
    published = published_scores().merge(
        results[["dataset", "split"]].drop_duplicates()
    )
    reference = published[published["method"] == f"{REFERENCE} (published)"]
    everything = pd.concat([results, published])
    by_table = ratios(everything, reference)
    print(report.summarise(results, None).to_string(index=False))
    print(f"\nCRPS over the published one of {REFERENCE}, on the same folds:")
    own = by_table.filter(results["method"].unique())
    for table in own, overview(everything, by_table):
        print(table.round(3).to_string(na_rep=""), end="\n\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = make_parser(table_names())
    args = parser.parse_args(argv)
    if max(args.folds) >= N_FOLDS:
        parser.error(f"the folds are 0-{N_FOLDS - 1}")
    groups = {"all": table_names(), "scored": published_scores()["dataset"]}
    names = (name for item in args.tables for name in groups.get(item, [item]))
    tables = list(dict.fromkeys(names))
    n_failed = 0
    if not args.report_only:
        methods = {name: REGISTRY[name] for name in args.methods}
        n_failed = runner.run(
            methods,
            tables,
            args.folds,
            args.results,
            args.n_jobs,
            load_fold,
            args.again,
            args.parts,
        )

    parts = (p.stem for m in args.methods for p in args.results.glob(f"{m}_*.csv"))
    results = report.load_results(args.results, sorted({*args.methods, *parts}))
    results = results[
        results["dataset"].isin(tables) & results["split"].isin(args.folds)
    ]
    if results.empty:
        print("No results.")
    else:
        print_report(results)
    if n_failed:
        print(f"{n_failed} fits failed; see above.", file=sys.stderr)
    return int(n_failed > 0)


if __name__ == "__main__":
    sys.exit(main())
