"""Measure a fresh process that imports skdistreg, loads a model and forecasts one row.

    python -m benchmarks.speed.cold_start --python serve/bin/python --release FOLDER

The models are fitted here, on 2,000 simulated rows. ``--python`` serves them, and may
lack torch. FOLDER is a checkout of another release, which fits and serves its own with
this interpreter. The least CPU time of five starts counts. It needs Linux or macOS.
Results are appended to results/cold_start.csv, and are not computed again without
``--again``.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.common.store import Ledger, Row

RESULTS = Path(__file__).parents[1] / "results" / "cold_start.csv"
ESTIMATORS = ["AdditiveRegressor", "WeightedCRPSRegressor", "DistributionalRegressor"]
FIT = """
import sys, numpy as np, skdistreg
rng = np.random.default_rng(0)
X = rng.normal(size=(2000, 5))
y = np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2] + 0.3 * rng.normal(size=2000)
skdistreg.save(getattr(skdistreg, sys.argv[1])(random_state=0).fit(X, y), sys.argv[2])
"""
SERVE = """
import sys, time, skdistreg
skdistreg.load(sys.argv[1]).predict_interval([[0.0] * 5])
seconds = time.process_time()
if sys.platform == "darwin":
    import resource
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
else:  # where that figure would include the memory of the parent process
    peak = 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
print(seconds, peak / 1e6)
"""
DESCRIBE = """
import importlib.util, skdistreg
print(skdistreg.__version__, importlib.util.find_spec("torch") is not None)
"""


def run(python: Path, folder: Path, code: str, *arguments: object) -> list[str]:
    """Run code with the skdistreg of a folder, and return the words it prints."""
    command = [str(python.absolute()), "-c", code, *map(str, arguments)]
    return subprocess.check_output(command, cwd=folder, text=True).split()


def measure(estimator: str, python: Path, folder: Path) -> Row:
    """Fit and save a model, and return the figures of its quickest start."""
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model.skd")
        run(Path(sys.executable), folder, FIT, estimator, model)
        starts = [run(python, folder, SERVE, model) for _ in range(5)]
    seconds, size = min(tuple(map(float, start)) for start in starts)
    return {"seconds": seconds, "megabytes": size}


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    here = Path(sys.executable)
    parser.add_argument("--python", type=Path, default=here)
    parser.add_argument("--release", type=Path)
    parser.add_argument("--estimators", nargs="+", default=ESTIMATORS)
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--again", action="store_true", help="replace recorded results")
    args = parser.parse_args(argv)
    servers = [(args.python, Path(__file__).parents[2])]
    servers += [(here, args.release)] if args.release else []
    ledger = Ledger(args.results, ["estimator", "release", "torch"])
    for name in args.estimators:
        for python, folder in servers:
            release, has_torch = run(python, folder, DESCRIBE)
            key = {"estimator": name, "release": release, "torch": has_torch == "True"}
            if ledger.is_due(key, args.again):
                ledger.record(key, [measure(name, python, folder)])
    print(ledger.read().round(2).to_string(index=False))


if __name__ == "__main__":
    main()
