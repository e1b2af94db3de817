"""Importing the package is light, and needs only the required dependencies."""

import subprocess
import sys
from pathlib import Path

WATCHED_IMPORT = """
import builtins, sys
import torch

def forbidden(*args):
    raise SystemExit("the import asked about CUDA")

def watch(name, globals=None, locals=None, fromlist=(), level=0):
    ours = (globals or {}).get("__name__", "").startswith("skdistreg")
    if ours and not level and name.partition(".")[0] in ("pandas", "polars"):
        raise SystemExit(f"{globals['__name__']} imports {name}")
    return real(name, globals, locals, fromlist, level)

torch.cuda.is_available = torch.cuda.device_count = torch.cuda._lazy_init = forbidden
real, builtins.__import__ = builtins.__import__, watch
import skdistreg

assert not torch.cuda.is_initialized()
loaded = {"matplotlib", "dask", "distributed", "skops", "polars"} & set(sys.modules)
assert not loaded, loaded
"""

WITHOUT_EXTRAS = """
import sys
from importlib.machinery import PathFinder

class WithoutExtras(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        absent = "matplotlib", "pandas", "polars", "dask", "distributed", "skops"
        return None if name in absent else super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = WithoutExtras
import numpy as np
import skdistreg

X = np.arange(60.0).reshape(20, 3)
model = skdistreg.WeightedCRPSRegressor(max_iter=1, hidden_layer_sizes=(4,))
skdistreg.save(model.fit(X, X[:, 0]), sys.argv[1])
assert skdistreg.load(sys.argv[1]).predict_interval(X).shape == (20, 2)
assert "pandas" not in sys.modules
"""


def run(code, *arguments):
    root = Path(__file__).parents[1]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True, cwd=root)


def test_importing_touches_no_cuda_and_no_optional_library():
    run(WATCHED_IMPORT)


def test_fit_store_and_predict_without_the_optional_libraries(tmp_path):
    run(WITHOUT_EXTRAS, tmp_path / "model.skd")
