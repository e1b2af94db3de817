"""Time fits and forecasts beside a busy process, with default threads and with one.

    python -m benchmarks.speed_threads

Each setting runs in a process of its own, and times are those of the wall clock. The
default may take at most 1.2 times as long.
"""

import json
import os
import subprocess
import sys

import pandas as pd

WORKER = """
import json, time, skdistreg
from sklearn.datasets import make_friedman1

X, y = make_friedman1(10_500, noise=1, random_state=0)
seconds = {}
for name in "Additive", "WeightedCRPS", "MDN", "Distributional":
    model = getattr(skdistreg, f"{name}Regressor")(random_state=0, device="cpu")
    for task, repeats, run in [
        ("fit", 2, lambda: model.fit(X[:500], y[:500])),
        ("10,000 rows", 2, lambda: model.predict_interval(X[500:])),
        ("one row", 30, lambda: model.predict_interval(X[:1])),
    ]:
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        seconds[f"{name}, {task}"] = min(times)
print(json.dumps(seconds))
"""


def main() -> None:
    """Run the command."""
    default = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    settings = {"default": default, "one thread": default | {"OMP_NUM_THREADS": "1"}}
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            table = pd.DataFrame(
                {
                    name: json.loads(
                        subprocess.check_output([sys.executable, "-c", WORKER], env=env)
                    )
                    for name, env in settings.items()
                }
            )
        finally:
            busy.kill()
    print(table.assign(ratio=table["default"] / table["one thread"]).round(4))


if __name__ == "__main__":
    main()
