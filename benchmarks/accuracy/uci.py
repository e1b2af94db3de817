"""Score methods on the UCI benchmark, on ordinary tables and on stress cases.

    python -m benchmarks.accuracy.uci --methods weighted ngboost --splits 0-4

Each fit uses one core, and times are CPU seconds. A result is appended to
RESULTS/<method>.csv as its split ends and is not computed again unless ``--again`` is
given. The UCI sets are downloaded, and common/inputs.py says how to get the tables.

For a cluster, start Dask workers with --nthreads 1 and this checkout on their
PYTHONPATH, and pass --scheduler.
"""

import argparse
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from joblib import parallel_config

from benchmarks.common import report, runner
from benchmarks.common.methods import METHODS
from benchmarks.common.peers import PEERS
from benchmarks.common.problems import DATASETS, GROUPS
from benchmarks.papers.baselines import BASELINES
from benchmarks.papers.recipes import RECIPES

REGISTRY: dict[str, runner.Method] = {**METHODS, **PEERS, **RECIPES, **BASELINES}


def parse_splits(text: str) -> list[int]:
    """Return the splits that text such as "0-4,7" names."""
    splits: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise argparse.ArgumentTypeError(f"expected such as 0-4,7; got {text!r}")
        splits.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(splits)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    for option, names, default in [
        ("--methods", list(REGISTRY), "weighted"),
        ("--datasets", [*GROUPS, *DATASETS], "uci"),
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
    add(
        "--splits", type=parse_splits, default="0-19", help="such as 0-4 (default: all)"
    )
    add("--n-jobs", type=int, help="fits at once (default: 1, or the whole cluster)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add("--results", type=Path, default=Path(__file__).parents[1] / "results")
    add("--published", default="WCRPS_e", help="the published method to compare with")
    add("--rst", type=Path, metavar="FILE", help="also write the table to this file")
    add("--again", action="store_true", help="replace results that are recorded")
    add("--parts", action="store_true", help="score each part of a pool too")
    add("--report-only", action="store_true", help="fit nothing")
    return parser


def _run(args: argparse.Namespace, datasets: list[str]) -> int:
    with ExitStack() as stack:
        if args.scheduler:
            from dask.distributed import Client

            stack.enter_context(Client(args.scheduler))
            stack.enter_context(parallel_config(backend="dask"))
        methods = {name: REGISTRY[name] for name in args.methods}
        n_jobs = args.n_jobs or (-1 if args.scheduler else 1)
        return runner.run(
            methods,
            datasets,
            args.splits,
            args.results,
            n_jobs,
            again=args.again,
            parts=args.parts,
        )


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    args = make_parser().parse_args(argv)
    names = (name for item in args.datasets for name in GROUPS.get(item, [item]))
    datasets = list(dict.fromkeys(names))
    published = report.load_published(args.published)
    n_failed = 0 if args.report_only else _run(args, datasets)

    parts = {
        path.stem
        for method in args.methods
        for path in args.results.glob(f"{method}_*.csv")
        if path.stem not in REGISTRY
    }
    results = report.load_results(args.results, sorted({*args.methods, *parts}))
    results = results[
        results["dataset"].isin(datasets) & results["split"].isin(args.splits)
    ]
    table = report.summarise(results, published)
    print("No results." if table.empty else table.to_string(index=False))
    if not (ratios := report.crps_ratios(results, published)).empty:
        print(f"\nGeometric means against the published {args.published}:")
        print(ratios.reset_index().round(3).to_string(index=False))
    if args.rst:
        args.rst.write_text(report.to_rst(table), encoding="utf-8")
    if n_failed:
        print(f"{n_failed} fits failed; see above.", file=sys.stderr)
    return int(n_failed > 0)


if __name__ == "__main__":
    sys.exit(main())
