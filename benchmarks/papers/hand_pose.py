"""The hand-pose experiment of Kelen et al. (2025), as far as its data can be had.

    python -m benchmarks.papers.hand_pose

The paper forecasts 14 joints from depth images. Here their depths, in mm, are forecast
from their image coordinates, on the NYU test frames alone. Neighbouring frames are
nearly the same, so every fourth block of 200 frames tests, and the 25 frames at each
end of a training block are dropped. Every third of the other frames trains.

The measures are the energy score (ProbLoss), and three of the draw that is nearest to
all others: the mean and the largest of a frame's errors (MeJEE, MaJEE), and the share
of the frames whose largest error is within 80 mm (FF).
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.accuracy.joint import energy
from benchmarks.common import inputs
from benchmarks.common.store import Ledger, Row
from benchmarks.papers.baselines.disco import DiscoRegressor
from benchmarks.papers.recipes import PLAIN
from skdistreg import DistributionalRegressor, WeightedCRPSRegressor

RESULTS = Path(__file__).parents[1] / "results" / "hand_pose.csv"
# The paper's networks have one head, and none of skdistreg's additions. All three get
# the same layers and steps, which are far fewer than the paper gives its images.
NETWORK = PLAIN | {
    "hidden_layer_sizes": (128, 128),
    "sampler_layer_sizes": (128,),
    "noise_dim": 32,
    "batch_size": 64,
    "max_iter": 150,
}
WEIGHTED = NETWORK | {"n_heads": 1, "n_draws": 16}
METHODS: dict[str, tuple[type, dict[str, Any]]] = {
    "DISCO": (DiscoRegressor, NETWORK | {"n_draws": 2}),
    "WCRPS": (WeightedCRPSRegressor, WEIGHTED),
    "WCRPS_e": (WeightedCRPSRegressor, WEIGHTED | {"n_members": 5}),
    "DistributionalRegressor": (DistributionalRegressor, {"device": "cpu"}),
}


def evaluate(method: str) -> Row:
    """Fit one method, and return its measures."""
    table = inputs.load("several_outputs/nyu_test_joints.csv.gz")
    X, y = table.filter(regex="^[uv]").to_numpy(), table.filter(regex="^d").to_numpy()
    block, place = np.divmod(np.arange(len(y)), 200)
    test = block % 4 == 3
    train = ~test & (place >= 25) & (place < 175) & (place % 3 == 0)
    kind, params = METHODS[method]
    start = process_time()
    model = kind(**params, random_state=0).fit(X[train], y[train], groups=block[train])
    seconds = process_time() - start
    draws = model.sample(X[test], 100, random_state=0)
    central = [own[cdist(own, own).sum(axis=1).argmin()] for own in draws]
    errors = np.abs(central - y[test])
    return {
        "ProbLoss": energy(draws, y[test]).mean(),
        "MeJEE": errors.mean(),
        "MaJEE": errors.max(axis=1).mean(),
        "FF": 100 * np.mean(errors.max(axis=1) <= 80),
        "fit_seconds": seconds,
    }


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    add("--results", type=Path, default=RESULTS)
    add("--again", action="store_true", help="replace results that are recorded")
    args = parser.parse_args(argv)
    ledger = Ledger(args.results, ["method"])
    for method in args.methods:
        if ledger.is_due({"method": method}, args.again):
            ledger.record({"method": method}, [evaluate(method)])
    print(ledger.read().round(1).to_string(index=False))


if __name__ == "__main__":
    main()
