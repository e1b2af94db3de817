"""The README's headline figures, from the manual's tables; see page.py."""

import re
import textwrap
from pathlib import Path

import pandas as pd

README = Path(__file__).parents[1] / "README.rst"
SPEED = Path(__file__).parent / "results" / "speed_estimator.csv"
MACHINE = "one core of an AMD EPYC"
_GENERATED = re.compile(r"(?<=benchmarks\.page writes this list\.\n\n)(.+\n)+")


def headlines(tables: dict[str, pd.DataFrame]) -> list[str]:
    """Return a sentence or two for each figure, given the tables by their names."""
    ratios = tables["pretrained"].set_index("table").apply(pd.to_numeric)
    mean, own = ratios.loc["geometric mean"], ratios["distributional"][:-2]
    real, _, made = (row for _, row in tables["unseen_tables"].iterrows())
    uci = tables["headline"].set_index("data set")["CRPS ratio"]
    skill = float(real["CRPS over the best simple model's"])
    speed = pd.read_csv(SPEED, index_col="task")
    fit, forecast = speed.loc["fit"], speed.loc["99 quantiles of 10,000 rows"]
    return [
        f"On {real['number']} real tables that shaped none of its defaults, its CRPS "
        f"is **{skill:.2f} times that of the best of three simple models**, and "
        f"{float(real['90% cover']):.0%} of the targets lie in its 90% intervals. A "
        f"fit on their 600 rows or fewer takes {real['mean fit s']} seconds on "
        f"average. Of {made['number']} generated awkward tables, it gets "
        f"{made['wrong']} plainly wrong.",
        f"On {len(own)} ScoringBench tables its CRPS is **{mean['distributional']:.2f} "
        "times that of TabICL v2** (geometric mean), where TabPFN 2.5 has "
        f"{mean['tabpfn_2.5 (published)']:.2f} and a tuned RealMLP "
        f"{mean['realmlp_tuned (published)']:.2f}. Their scores are the published "
        "ones, model-transcribed. The defaults were developed on other folds of the "
        "same tables, so expect less on yours.",
        f"It loses to TabICL on {(own > 1).sum()} of those tables, by up to "
        f"{own.max() - 1:.0%}.",
        f"On the UCI benchmark its CRPS is {float(uci['without naval']):.2f} times "
        "that of the best model in the first paper below (without the naval set).",
        f"On 8,600 rows and {MACHINE}, it takes {fit['distributional']:.0f} times as "
        f"long as a quantile forest to fit, and {forecast['distributional']:.0f} times "
        "as long to forecast. ``WeightedCRPSRegressor``, our fast network, takes "
        f"{fit['weighted']:.1f} and {forecast['weighted']:.1f} times as long.",
    ]


def readme(tables: dict[str, pd.DataFrame]) -> str:
    """Return the README with its list of figures written anew."""
    items = (
        textwrap.fill(
            text,
            96,
            initial_indent="- ",
            subsequent_indent="  ",
            break_on_hyphens=False,
        )
        + "\n"
        for text in headlines(tables)
    )
    before, _, after = _GENERATED.split(README.read_text("utf-8"))
    return before + "".join(items) + after
