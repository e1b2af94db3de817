"""Stored models forecast, and the additive model fits, where there is no torch."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.persistence.make_stored_models import HERE, write_models
from tests.persistence.test_stored_models import ESTIMATORS

BLOCK = """
import sys
from importlib.machinery import PathFinder

class WithoutTorch(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name == "torch" else super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = WithoutTorch
"""

SERVE = """
import pickle, sys
from pathlib import Path
import skdistreg
from tests.persistence.tables import check_forecasts, table_for

kinds = set()
for record in [path for folder in sys.argv[2:] for path in Path(folder).glob("*.json")]:
    if "backbone" in record.stem or "gated" in record.stem:
        continue
    X = table_for(record.stem)
    pickled = pickle.loads(record.with_suffix(".pkl").read_bytes())
    for model in skdistreg.load(record.with_suffix(".skd")), pickled:
        is_older = record.parent.name.startswith("format")
        check_forecasts(model, record, 1e-4, mixtures_tol=1e-3 * is_older)
        kinds.add(type(model))
    if hasattr(model, "predict_dist"):
        dist = model.predict_dist(X[:6])
        y = dist.sample(3, 0)[:, 0]
        model.score_crps(X[:6], y), dist.variance_components()
        (dist if y.ndim == 1 else dist.marginal(0)).sum().mean()
    if hasattr(model, "kneighbors"):
        model.kneighbors(X[:6])
assert len(kinds) == int(sys.argv[1])
assert "torch" not in sys.modules
"""

FIT = """
import pickle, sys
import numpy as np, skdistreg
from sklearn.base import clone

X = np.random.default_rng(0).normal(size=(60, 2))
y = X[:, 0] + np.random.default_rng(1).normal(size=60)
model = skdistreg.ConformalRegressor(skdistreg.AdditiveRegressor()).fit(X, y)
skdistreg.save(clone(model).fit(X, y), sys.argv[1])
assert skdistreg.metrics.crps_scorer(skdistreg.load(sys.argv[1]), X, y) < 0
assert skdistreg.plots.__all__ and skdistreg.datasets
assert "torch" not in sys.modules
"""

REFUSE = """
import pickle, sys
from pathlib import Path
import numpy as np, pytest, skdistreg

X, stored = np.random.default_rng(0).normal(size=(60, 2)), Path(sys.argv[1])
for call in [
    lambda: skdistreg.MDNRegressor().fit(X, X[:, 0]),
    lambda: skdistreg.MDNRegressor().partial_fit(X, X[:, 0]),
    lambda: skdistreg.KernelCRPSRegressor().fit(X, X[:, 0]),
    lambda: skdistreg.DistributionalRegressor().fit(X, X[:, 0]),
    lambda: skdistreg.load(stored.with_suffix(".skd")),
    lambda: pickle.loads(stored.with_suffix(".pkl").read_bytes()),
    lambda: skdistreg.nn,
]:
    with pytest.raises((ImportError, ValueError), match="needs PyTorch: pip install"):
        call()
"""

LATE_TORCH = """
import os
os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "2"
import sys, numpy as np, skdistreg
from skdistreg._estimators._network import NetworkRegressor

X = np.random.default_rng(0).normal(size=(30, 2))
skdistreg.AdditiveRegressor().fit(X, X[:, 0])
seen, fit = [], NetworkRegressor._fit_method

def spy(*arguments):
    seen.append(sys.modules["torch"].get_num_threads())
    return fit(*arguments)

NetworkRegressor._fit_method = spy
skdistreg.MDNRegressor(max_iter=1).fit(X, X[:, 0])
assert seen == [1], seen
assert sys.modules["torch"].get_num_threads() == int(sys.argv[1])
"""


def run(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)


def test_every_saved_and_pickled_model_forecasts(models, tmp_path):
    write_models(models, tmp_path)
    run(BLOCK + SERVE, len(ESTIMATORS), tmp_path)


def test_older_models_forecast_and_leave_an_installed_torch_alone():
    run(SERVE, len(ESTIMATORS), *(HERE / "stored").iterdir())


@pytest.mark.parametrize("prelude", [BLOCK, ""], ids=["absent", "installed"])
def test_the_additive_model_fits(prelude, path):
    run(prelude + FIT, path)


def test_training_and_backbones_say_that_they_need_torch():
    run(BLOCK + REFUSE, HERE / "stored/format3/ensemble-backbone-array")


def test_a_torch_that_is_imported_by_a_fit_is_kept_to_one_thread():
    setup = LATE_TORCH.partition("import sys")[0]
    run(LATE_TORCH, run(f"{setup}import torch; print(torch.get_num_threads())"))
