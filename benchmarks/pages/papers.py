"""The tables of the two papers' experiments."""

import pandas as pd

from benchmarks.common import report
from benchmarks.common.report import geometric_mean, mean_and_error, number
from benchmarks.pages.reading import cells, recorded
from benchmarks.papers import dense_paper
from benchmarks.papers.baselines import BASELINES
from benchmarks.papers.recipes import RECIPES, SMALL_SETS


def _beside_the_published(results):
    """Yield each method's name, and its results with the published ones as ``*_b``.

    The authors released most methods' scores by split. The others get a * to their
    name, and the paper's means over all splits.
    """
    by_split, means = (
        pd.read_csv(report.PUBLISHED_SCORES / name)
        for name in ("uci.csv", "uci_means.csv")
    )
    for method in [*RECIPES, *BASELINES]:
        name, ours = (
            method.removeprefix("paper_"),
            report.load_results(results, [method]),
        )
        theirs, keys = by_split[by_split["method"] == name], ["dataset", "split"]
        if theirs.empty:
            name, theirs, keys = (
                f"{name} *",
                means[means["method"] == name],
                ["dataset"],
            )
        if len(rows := ours.merge(theirs, on=keys, suffixes=("", "_b"))):
            yield name, rows


def _by_data_set(rows, score):
    """Return our mean scores and the published ones, and both as cells of a table."""
    means = rows.groupby("dataset")[[score, f"{score}_b"]].mean()
    row = dict.fromkeys(SMALL_SETS, "")
    for name, (ours, theirs) in means.iterrows():
        row[name] = f"{ours:.2f} ({theirs:.2f})".removesuffix(" (nan)")
    return means[score], means[f"{score}_b"], row


def paper_nll(results):
    table = []
    for name, rows in _beside_the_published(results):
        ours, theirs, row = _by_data_set(rows, "nll")
        change = {"mean change": f"{(ours - theirs).mean():+.2f}"}
        table.append({"method": name, "fits": str(len(rows))} | row | change)
    return table


def paper_rmse(results):
    table = []
    for name, rows in _beside_the_published(results):
        ours, theirs, row = _by_data_set(rows, "rmse")
        summary = {
            "mean ratio": number(geometric_mean(ours / theirs)),
            "fit s": number(rows["fit_seconds"].mean(), 2),
        }
        table.append({"method": name} | row | summary)
    return table


def _dense_trials(results, task):
    trials = recorded(results / "dense_paper.csv")
    published = pd.read_csv(report.PUBLISHED_SCORES / "dense_paper.csv")
    published = published[published["task"] == task].set_index("method")
    for method in dense_paper.TASKS[task]:
        rows = trials[(trials["task"] == task) & (trials["method"] == method)]
        yield (
            {"method": method, "trials": str(len(rows))},
            rows,
            published.T.get(method),
        )


def dense_one_mode(results):
    return [
        labels
        | {
            "NLL": mean_and_error(rows["nll"]),
            "published NLL": f"{theirs['nll']:.2f}",
            "RMSE": mean_and_error(rows["rmse"]),
            "published RMSE": f"{theirs['rmse']:.2f}",
            "fit s": number(rows["fit_seconds"].mean(), 2),
            "published fit s": number(theirs["fit_seconds"], 2),
        }
        for labels, rows, theirs in _dense_trials(results, "heteroscedastic")
    ]


def dense_gap(results):
    """Return the widths in the gap, beside those of the same trials without one."""
    table = []
    pairs = zip(
        _dense_trials(results, "gap"),
        _dense_trials(results, "heteroscedastic"),
        strict=True,
    )
    for (labels, rows, _), (_, whole, _) in pairs:
        inside, filled = (r.set_index("trial")["width_inside"] for r in (rows, whole))
        row = {
            "width with all rows": mean_and_error(filled),
            "width with a gap": mean_and_error(inside),
            "widest trial": number(inside.max()),
            "trials that widen by a quarter": str((inside / filled > 1.25).sum()),
        }
        table.append(labels | row)
    return table


def dense_two_modes(results):
    return [
        labels
        | {
            "NLL": mean_and_error(rows["nll"]),
            "published NLL": "" if theirs is None else number(theirs["nll"]),
            "CRPS": mean_and_error(rows["crps"]),
            "between the modes": f"{rows['between_modes'].mean():.1%}",
            "fit s": number(rows["fit_seconds"].mean(), 2),
        }
        for labels, rows, theirs in _dense_trials(results, "bimodal")
    ]


def hand_pose(results):
    rows = recorded(results / "hand_pose.csv").set_index("method")
    rows = rows.rename(columns={"fit_seconds": "fit s"})
    return [{"method": method} | cells(row, 1) for method, row in rows.iterrows()]


MAKERS = [hand_pose, paper_nll, paper_rmse, dense_one_mode, dense_gap, dense_two_modes]
