"""The tables of accuracy. Every ratio is taken on the splits that both sides have."""

import numpy as np
import pandas as pd

from benchmarks.accuracy import effort, joint_cases, scoringbench
from benchmarks.accuracy.real_tables import FEW_ROWS, listing
from benchmarks.common import broad, report
from benchmarks.common.broad import LAST_RELEASE
from benchmarks.common.problems import UCI
from benchmarks.common.report import geometric_mean, mean_and_error, number
from benchmarks.pages.reading import cells, recorded

PEERS = [
    "extra_trees",
    "random_forest",
    "ngboost",
    "lightgbm",
    "catboost_quantile",
    "catboost_gaussian",
    "engression",
]
PRETRAINED = ["tabpfn_2.5", "tabpfn_2.6", "realmlp_tuned"]
JOINT_PEERS = ["forest", "ridge", "engression"]
RELEASED = f"distributional_{LAST_RELEASE}"
KEYS = ["dataset", "split"]


def _paired(ours, theirs):
    """Return the rows by data set, with their columns ending in _b."""
    both = ours.merge(theirs, on=KEYS, suffixes=("", "_b"))
    return dict(iter(both.groupby("dataset")))


def _ratio(rows, score="crps"):
    return rows[score].mean() / rows[f"{score}_b"].mean()


def _means(sets):
    """Return the geometric means of the CRPS ratios, with naval and without."""
    ratios = pd.Series({name: _ratio(rows) for name, rows in sets.items()})
    rest = ratios.drop("naval", errors="ignore")
    means = {"mean": geometric_mean(ratios), "without naval": geometric_mean(rest)}
    return pd.Series(means)


def uci(results):
    """Return DistributionalRegressor's scores, beside the published ones."""
    ours = recorded(results / "distributional.csv", f"dataset in {UCI}")
    published = pd.read_csv(report.PUBLISHED_SCORES / "uci.csv").merge(ours[KEYS])
    nll = published.groupby(["dataset", "method"])["nll"].mean()
    sets = _paired(ours, report.load_published("WCRPS_e"))
    return [
        {
            "data set": name,
            "splits": str(len(rows)),
            "CRPS": mean_and_error(rows["crps"]),
            "CRPS ratio": f"{_ratio(rows):.3f}",
            "RMSE ratio": f"{_ratio(rows, 'rmse'):.3f}",
            "NLL": mean_and_error(rows["nll"]),
            "best published NLL": f"{nll[name].min():.2f}",
            "90% cover": f"{rows['coverage_90'].mean():.3f}",
            "fit s": number(rows["fit_seconds"].mean(), 2),
        }
        for name, rows in sets.items()
    ] + [{"data set": k, "CRPS ratio": v} for k, v in cells(_means(sets)).items()]


def uci_peers(results):
    """Return each method's CRPS over the published one, on our estimator's splits."""
    splits = recorded(results / "distributional.csv", f"dataset in {UCI}")[KEYS]
    published, table = report.load_published("WCRPS_e"), []
    for method in ["distributional", *PEERS]:
        sets = _paired(recorded(results / f"{method}.csv").merge(splits), published)
        ratios = pd.Series({name: _ratio(rows) for name, rows in sets.items()})
        table.append({"method": method} | cells(pd.concat([ratios, _means(sets)]), 2))
    return table


def protein(results):
    """Return the fast network's CRPS beside that of extra trees."""
    ours = recorded(results / "weighted.csv", "dataset == 'protein'")
    rows = _paired(ours, recorded(results / "extra_trees.csv"))["protein"]
    return [
        {
            "splits": str(len(rows)),
            "CRPS of weighted": mean_and_error(rows["crps"]),
            "CRPS of extra_trees": mean_and_error(rows["crps_b"]),
            "ratio": f"{_ratio(rows):.3f}",
        }
    ]


def pretrained(results):
    """Return the CRPS over TabICL's, by table."""
    folder = results / "scoringbench"
    ours = recorded(folder / "distributional.csv", "split >= 3")
    others = [recorded(folder / f"{RELEASED}.csv"), scoringbench.published_scores()]
    scores = pd.concat([ours, *(other.merge(ours[KEYS]) for other in others)])
    names = {RELEASED: LAST_RELEASE} | {f"{m} (published)": m for m in PRETRAINED}
    reference = scores[scores["method"].str.startswith(scoringbench.REFERENCE)]
    ratios = scoringbench.ratios(scores, reference).sort_values("distributional")
    ratios = ratios.reindex(columns=["distributional", *names]).rename(columns=names)
    summary = {"geometric mean": np.exp(np.log(ratios).mean())}
    summary["median"] = ratios.median()
    rows = [*ratios.iterrows(), *summary.items()]
    return [{"table": name} | cells(row) for name, row in rows]


def real_tables(results):
    """Return the figures on each half of the real tables."""
    folder, table = results / "real_tables", []
    recorded(folder / "distributional.csv")
    ours = broad.read(folder, "distributional")
    released = recorded(folder / f"{RELEASED}.csv").set_index("table")["fit_seconds"]
    half = listing()["half"][ours.index]
    unseen = ours[half == "report"]
    for name, rows in {
        "report": unseen,
        f"report, up to {FEW_ROWS} rows": unseen[unseen["rows"] <= FEW_ROWS],
        "develop": ours[half == "develop"],
    }.items():
        if rows.empty:
            continue
        summary = broad.summarise(rows)
        times = pd.concat([rows["fit_seconds"], released], axis=1).dropna().mean()
        table.append(
            {
                "half": name,
                "tables": str(len(rows)),
                "refused": str(summary["failed"]),
                "CRPS over simple": f"{summary['CRPS over the best simple model']:.3f}",
                "above 1.25": str(rows["ratio"].between(1.25, np.inf, "neither").sum()),
                f"CRPS over {LAST_RELEASE}": (
                    f"{summary['CRPS over the last release']:.3f}"
                ),
                "90% cover": f"{summary['90% coverage']:.3f}",
                "mean fit s": number(summary["mean fit s"], 2),
                f"time over {LAST_RELEASE}": number(times.iloc[0] / times.iloc[1], 2),
            }
        )
    return table


def effort_curve(results):
    """Return the CRPS and the time, relative to those of the default effort."""
    recorded(results / "effort.csv", "method == 'effort=1'")
    curve = effort.curve(recorded(results / "effort.csv"))
    curve.loc[curve.index.isin(PEERS), "time"] = np.nan  # not timed beside ours
    return [{"method": name} | cells(row) for name, row in curve.iterrows()]


def _joint(results, cases):
    """Return the mean figures by case and method, on our estimator's seeds."""
    query = f"method == 'distributional' and case in {list(cases)}"
    runs = recorded(results / "joint.csv", query)[["case", "seed"]]
    rows = recorded(results / "joint.csv").merge(runs)
    means = rows.groupby(["case", "method"]).mean(numeric_only=True)
    return {case: means.loc[case] for case in cases if case in means.index}


def joint_real(results):
    """Return our energy score over that of each other method, and the cover of sums."""
    real = [case for case in joint_cases.CASES if case not in joint_cases.SIMULATED]
    table = {}
    for case, means in _joint(results, real).items():
        energy, cover = means["energy"], means["sum_coverage"]
        table[case] = {
            f"over {peer}": energy["distributional"] / energy[peer]
            for peer in JOINT_PEERS
        } | {
            f"over {LAST_RELEASE}": energy["distributional"] / energy[RELEASED],
            "90% cover of the sum": cover["distributional"],
            f"that of {LAST_RELEASE}": cover[RELEASED],
        }
    table = pd.DataFrame(table).T
    table.loc["geometric mean"] = table.filter(regex="^over").apply(geometric_mean)
    return [{"table": case} | cells(row, 2) for case, row in table.iterrows()]


def joint_simulated(results):
    """Return the scores over the truth's, for us, the last release and a peer."""
    table, scores = [], ["energy", "sum", "difference"]
    for case, means in _joint(results, joint_cases.SIMULATED).items():
        best = means.loc[JOINT_PEERS, "energy"].idxmin()
        truth = means.loc["truth", scores]
        truth = truth[truth > 1e-6]  # the sum of shares is certain
        for method in ["distributional", RELEASED, best]:
            row = means.loc[method, scores] / truth
            if "sum" in truth:
                row["90% cover of the sum"] = means.loc[method, "sum_coverage"]
            name = LAST_RELEASE if method == RELEASED else method
            row = row.reindex([*scores, "90% cover of the sum"])
            table.append({"case": case, "method": name} | cells(row, 2))
    return table


MAKERS = [
    real_tables,
    pretrained,
    uci,
    uci_peers,
    protein,
    effort_curve,
    joint_real,
    joint_simulated,
]
