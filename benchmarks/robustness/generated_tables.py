"""Count the generated tables on which an estimator's forecast is plainly wrong.

    python -m benchmarks.robustness.generated_tables --seeds 0-99 --method mdn

generator.py draws each table from its seed. With n training rows, a
forecast is wrong if

- its CRPS is over 1.25 times that of ignoring X or of a simple model of its own kind,
  which are given the table without its censoring and its slips;
- its 90% intervals cover less than 0.8 - 0.6 / sqrt(n) of the test rows; or
- the target is never negative, and the total of the means is off by more than 20%
  plus three standard errors of the training and test rows' totals.

Defaults are developed on seeds below 1,000. Results are appended as they come, and
are not computed again without ``--again``.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from benchmarks.accuracy.uci import parse_splits
from benchmarks.common import broad
from benchmarks.common.simple_models import CLEARLY_WORSE
from benchmarks.robustness.generator import generate


def faults(results: pd.DataFrame) -> pd.Series:
    """Return what is wrong with each forecast, which is "" for a sound one."""
    noise = results["test_std"] * np.sqrt(
        1 / results["rows"] + 1 / results["test_rows"]
    )
    off = (results["mean"] - results["test_mean"]).abs()
    found = pd.DataFrame(
        {
            "crps": ~(results["ratio"] <= CLEARLY_WORSE),
            "coverage": results["coverage"] < 0.8 - 0.6 / np.sqrt(results["rows"]),
            "total": (results["least"] >= 0)
            & (off > 0.2 * results["test_mean"] + 3 * noise + 1e-9),
        }
    )
    names = [" ".join(found.columns[row]) for row in found.to_numpy()]
    return pd.Series(names, results.index)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = broad.make_parser(__doc__, "generated_tables")
    parser.add_argument("--seeds", type=parse_splits, default="0-99")
    args = parser.parse_args(argv)
    results = broad.run(args, args.seeds, generate)
    results = results.assign(fault=faults(results))
    wrong = results[results["fault"] != ""]
    for seed, row in wrong.iterrows():
        print(
            f"seed {seed}, {row['rows']} rows, wrong in {row['fault']}: CRPS ratio "
            f"{row['ratio']:.2f}, coverage {row['coverage']:.2f}, "
            f"{row['warnings']} warnings ({row['description']})"
        )
    print(f"{len(wrong)} of {len(results)} are wrong.")
    print(pd.Series(broad.summarise(results)).round(3).to_string())


if __name__ == "__main__":
    main()
