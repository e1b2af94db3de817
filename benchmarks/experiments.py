"""The gallery's experiments at full size.

    python -m benchmarks.experiments NAME [--set SETTING=VALUE ...]

An experiment runs its file in examples/ with other values for the names in capitals,
and saves the figures. The data are as large as in Kelen et al. (2025), and the
networks and epochs are not. ``digits`` downloads MNIST unless ``--mnist`` is given,
and ``calibration`` the UCI sets unless ``SKDISTREG_DATA`` is set.
"""

import argparse
import ast
import sys
import warnings
from pathlib import Path
from typing import Any
from unittest.mock import patch

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import fetch_openml
from sklearn.utils import Bunch

from benchmarks.problems import UCI
from skdistreg.datasets import load_uci

EXAMPLES = Path(__file__).parents[1] / "examples"
FULL_SIZE: dict[str, dict[str, Any]] = {
    "image": {
        "PIXELS": 500,
        "N_PAIRS": 2_500_000,
        "EPOCHS": 40,
        "TRUNK": (128, 256, 256),
        "N_DRAWS": 100,
    },
    "circle": {
        "N_ROWS": 2_000_000,
        "SETTINGS": {"max_iter": 10, "random_state": 0, "verbose": 1},
    },
    "digits": {
        "SETTINGS": {
            "hidden_layer_sizes": (16,),
            "sampler_layer_sizes": (512, 1024),
            "n_heads": 1,
            "n_draws": 100,
            "solver": "adam",
            "learning_rate": 1e-3,
            "batch_size": 64,
            "max_iter": 30,
            "verbose": 1,
        }
    },
    "calibration": {"N_FOLDS": 10, "SETTINGS": {}},
    "trunk_size": {"WIDTHS": (16, 64, 256, 1024, 4096), "N_ROWS": 16_384},
    "training_draws": {
        "N_DRAWS": (2, 4, 8, 16, 32, 64, 128, 256, 512),
        "N_SEEDS": 10,
        "EPOCHS": 50,
    },
}


def run_example(name: str, settings: dict[str, Any]) -> None:
    """Run an example with ``settings`` in place of its assignments to those names."""
    path = EXAMPLES / f"plot_{name}.py"
    module = ast.parse(path.read_text(encoding="utf-8"))
    assignments = {
        ast.unparse(node.targets[0]): node
        for node in module.body
        if isinstance(node, ast.Assign)
    }
    known = sorted(filter(str.isupper, assignments))
    if unknown := sorted(set(settings) - set(known)):
        raise ValueError(f"The settings of {path.name} are {known}, not {unknown}.")
    for setting in settings:
        module.body.remove(assignments[setting])
    with patch.object(sys, "argv", [str(path)]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*non-interactive")  # from plt.show()
        exec(compile(module, path, "exec"), {"__name__": "__main__", **settings})


def load_mnist(path: Path | None) -> Bunch:
    """Return the 60,000 training digits, from Keras's mnist.npz or from OpenML."""
    if path is None:
        images, labels = fetch_openml(data_id=554, return_X_y=True, as_frame=False)
        images, labels = images[:60_000], labels[:60_000]
    else:
        with np.load(path) as file:
            images, labels = file["x_train"], file["y_train"]
    return Bunch(data=images.reshape(len(images), -1), target=labels.astype(int))


def parse_setting(text: str) -> tuple[str, Any]:
    """Split NAME=VALUE, where the value is a Python literal or else plain text."""
    name, _, value = text.partition("=")
    try:
        return name, ast.literal_eval(value)
    except (SyntaxError, ValueError):
        return name, value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("name", choices=FULL_SIZE)
    parser.add_argument(
        "--set",
        nargs="+",
        default=[],
        type=parse_setting,
        metavar="SETTING=VALUE",
        help="such as EPOCHS=100 or IMAGE=photo.jpg",
    )
    parser.add_argument("--mnist", type=Path, help="an .npz with x_train and y_train")
    parser.add_argument("--datasets", nargs="+", choices=UCI, default=UCI)
    parser.add_argument("--out", type=Path, default=Path("build/experiments"))
    args = parser.parse_args()

    settings = FULL_SIZE[args.name] | dict(args.set)
    if args.name == "digits":
        settings["DIGITS"] = load_mnist(args.mnist)
    elif args.name == "calibration":
        settings["DATA_SETS"] = {name: load_uci(name) for name in args.datasets}
    plt.switch_backend("agg")
    run_example(args.name, settings)
    args.out.mkdir(parents=True, exist_ok=True)
    for number in plt.get_fignums():
        path = args.out / f"{args.name}_{number}.png"
        plt.figure(number).savefig(path, dpi=200)
        print(f"Saved {path}")
    plt.close("all")


if __name__ == "__main__":
    main()
