"""Measure a fresh process that imports skdistreg, loads a model and forecasts one row.

    python -m benchmarks.cold_start --python serve/bin/python --release FOLDER

The models are fitted here, on 2,000 simulated rows. ``--python`` serves them, and may
lack torch. FOLDER is a checkout of another release, which fits and serves its own with
this interpreter. The least CPU time of five starts counts. It needs Linux or macOS.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

ESTIMATORS = ["AdditiveRegressor", "WeightedCRPSRegressor", "DistributionalRegressor"]
FIT = """
import sys, numpy as np, skdistreg
rng = np.random.default_rng(0)
X = rng.normal(size=(2000, 5))
y = np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2] + 0.3 * rng.normal(size=2000)
skdistreg.save(getattr(skdistreg, sys.argv[1])(random_state=0).fit(X, y), sys.argv[2])
"""
SERVE = """
import resource, sys, time, skdistreg
skdistreg.load(sys.argv[1]).predict_interval([[0.0] * 5])
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(time.process_time(), peak * (1 if sys.platform == "darwin" else 1024) / 1e6)
"""


def run(python: Path, folder: Path, code: str, *arguments: object) -> list[float]:
    """Run code with the skdistreg of a folder, and return the numbers it prints."""
    command = [str(python.absolute()), "-c", code, *map(str, arguments)]
    return list(map(float, subprocess.check_output(command, cwd=folder).split()))


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    here = Path(sys.executable)
    parser.add_argument("--python", type=Path, default=here)
    parser.add_argument("--release", type=Path)
    parser.add_argument("--estimators", nargs="+", default=ESTIMATORS)
    args = parser.parse_args(argv)
    servers = [(args.python, Path(__file__).parents[1])]
    servers += [(here, args.release)] if args.release else []
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model.skd")
        for name in args.estimators:
            for python, folder in servers:
                run(here, folder, FIT, name, model)
                seconds, size = min(run(python, folder, SERVE, model) for _ in range(5))
                print(f"{name}, {folder.name}: {seconds:.2f} s, {size:.0f} MB")


if __name__ == "__main__":
    main()
