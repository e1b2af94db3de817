"""Peak resident memory of a whole process that trains on 784 outputs at 100 draws.

    python -m benchmarks.speed.memory_outputs

The targets are scikit-learn's digits, enlarged to 28 x 28. Memory follows the batch
and not the rows, so a few rows are fitted with their own automatic batch size and
then with the one that all of MNIST would get.
"""

from functools import partial
from pathlib import Path

import pandas as pd
from scipy.ndimage import zoom
from sklearn.datasets import load_digits

from benchmarks.common.memory import with_peak
from skdistreg import WeightedCRPSRegressor
from skdistreg._fit._training import Budget

RESULTS = Path(__file__).parents[1] / "results" / "memory_outputs.csv"
N_ROWS, N_HELD_OUT = 358, 512
MNIST_ROWS = 57_000  # that each member trains on
LIMIT_MB = 2000


def main() -> None:
    digits = load_digits()
    labels = digits.target[:, None]
    pixels = zoom(digits.images, (1, 3.5, 3.5), order=1).reshape(len(labels), -1)
    train, held_out = slice(N_ROWS), slice(-N_HELD_OUT, None)
    model = WeightedCRPSRegressor(
        n_heads=1, n_draws=100, max_iter=2, device="cpu", random_state=0
    )
    rows = []
    for _ in range(2):  # the smaller batch first, since freed memory may stay resident
        validation = {"X_val": labels[held_out], "y_val": pixels[held_out]}
        _, peak = with_peak(
            partial(model.fit, labels[train], pixels[train], **validation)
        )
        rows.append(
            {
                "n_outputs": model.n_outputs_,
                "n_draws": model.n_draws_,
                "n_members": model.n_members,
                "n_rows": N_ROWS,
                "batch_size": model.batch_size_,
                "epochs": model.n_iter_,
                "peak_mb": round(peak),
                "limit_mb": LIMIT_MB,
            }
        )
        draws = model.n_draws_ * model.n_outputs_
        budget = Budget(model.n_members, 1, max(model.hidden_layer_sizes_), draws)
        model.set_params(batch_size=budget.batch_size(MNIST_ROWS))
    table = pd.DataFrame(rows)
    table.to_csv(RESULTS, index=False)
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
