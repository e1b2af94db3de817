"""The manual's tables of the benchmarks other than UCI; see page.py."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import (
    broad,
    effort,
    generated_tables,
    honesty,
    real_tables,
    report,
    scoringbench,
)
from benchmarks.awkward import CASES
from benchmarks.report import geometric_mean, number
from benchmarks.whole_job import TASKS

RESULTS = Path(__file__).parent / "results"
PRETRAINED = ["tabpfn_2.5", "tabpfn_2.6", "realmlp_tuned"]
HONESTY_NAMES = {
    "crps": "CRPS",
    "above_50": "above 50%",
    "above_995": "above 99.5%",
    "above_99": "above 99%",
    "observed_mass": "observed mass",
}


def _scoringbench(methods):
    """Return results on the test folds, and their ratios to TabICL's by table."""
    ours = report.load_results(scoringbench.RESULTS, methods).query("split >= 3")
    published = scoringbench.published_scores().merge(ours[["split"]].drop_duplicates())
    reference = published[published["method"].str.startswith(scoringbench.REFERENCE)]
    return ours, scoringbench.ratios(pd.concat([ours, published]), reference)


def _cells(values, digits=3):
    return {name: f"{v:.{digits}f}" for name, v in values.dropna().items()}


def pretrained():
    """Return the CRPS over TabICL's, by table."""
    ours = ["distributional"]
    ratios = _scoringbench(ours)[1][ours + [f"{m} (published)" for m in PRETRAINED]]
    ratios = ratios.sort_values("distributional")
    summary = {
        "geometric mean": ratios.apply(lambda column: geometric_mean(column.dropna())),
        "median": ratios.median(),
    }
    rows = [*ratios.iterrows(), *summary.items()]
    return [{"table": name} | _cells(row) for name, row in rows]


def unseen_tables():
    """Return the figures on the real and the generated tables that shaped nothing."""
    real = broad.read(RESULTS / "real_tables", "distributional")
    real = real[real.index.isin(real_tables.listing().query("half == 'report'").index)]
    made = broad.read(RESULTS / "generated_tables", "distributional").query(
        "table >= 1000"
    )
    groups = {
        "real": real,
        f"of those, up to {real_tables.FEW_ROWS} rows": real[
            real["rows"] <= real_tables.FEW_ROWS
        ],
        "generated": made,
    }
    wrong = (generated_tables.faults(made) != "").sum()
    return [
        {
            "tables": name,
            "number": str(len(rows)),
            "refused": str(np.isinf(rows["crps"]).sum()),
            "CRPS over the best simple model's": f"{ratio:.3f}",
            "above 1.25": str(rows["ratio"].between(1.25, np.inf, "neither").sum()),
            "wrong": str(wrong) if rows is made else "",
            "90% cover": f"{rows['coverage'].mean():.3f}",
            "mean fit s": number(rows["fit_seconds"].mean(), 2),
        }
        for name, rows in groups.items()
        for ratio in [broad.summarise(rows)["CRPS over the best simple model"]]
    ]


def effort_curve():
    """Return the CRPS and the time, relative to those of the default effort."""
    curve = effort.curve(pd.read_csv(effort.RESULTS))
    return [{"method": name} | _cells(row) for name, row in curve.iterrows()]


def large_tables():
    """Return the pinball loss and the times, relative to LightGBM's."""
    results = (
        pd.read_csv(RESULTS / "large_tables.csv")
        .set_index(["table", "method"])
        .sort_index()
    )
    ratios = results.div(results.xs("lightgbm", level="method"), level="table")
    ratios.columns = ["pinball loss", "time to fit", "time to forecast"]
    return [
        {"table": table, "method": method} | _cells(row[:1]) | _cells(row[1:], 1)
        for (table, method), row in ratios.drop("lightgbm", level="method").iterrows()
    ]


def scale():
    """Return the time and the memory of a fit as the rows grow."""
    results = pd.read_csv(RESULTS / "scale.csv").sort_values(["rows", "method"])
    return [
        {
            "rows": f"{row.rows:,}",
            "method": row.method,
            "CRPS": f"{row.crps:.3f}",
            "fit s": number(row.fit_seconds, 2),
            "fit MB": str(row.fit_mb),
            "forecast s per 10,000 rows": number(
                1e4 * row.predict_seconds / row.predict_rows, 2
            ),
        }
        for row in results.itertuples()
    ]


def _honesty():
    results = pd.read_csv(honesty.RESULTS).query("seed == 0")
    return results.assign(missed=honesty.misses(results)["missed"])


def honesty_by_case():
    """Return DistributionalRegressor's figures, and the aims that it misses."""
    results, table = _honesty().set_index(["case", "method"]), []
    for case in CASES:
        own = results.loc[case, "distributional"]
        missed = results.loc[case, "missed"].filter(honesty.JUDGED).dropna()
        table.append(
            {"case": case} | _cells(own[honesty.FIGURES]) | {"misses": "".join(missed)}
        )
    table = pd.DataFrame(table, columns=["case", *honesty.FIGURES, "misses"])
    return table.rename(columns=HONESTY_NAMES).replace(
        {"misses": HONESTY_NAMES}, regex=True
    )


def whole_job():
    """Return DistributionalRegressor beside the classical model of each task."""
    results = pd.read_csv(RESULTS / "whole_job.csv").query("method == 'distributional'")
    return [
        {
            "task": row.task,
            "measure": row.measure,
            "ours": number(row.ours, 4),
            "peer": row.peer_name,
            "the peer's": number(row.peer, 4),
            "aim": f"{row.low:.4g} to {row.high:.4g}",
            "met": "yes" if row.low <= row.ours <= row.high else "no",
        }
        for task in TASKS
        for row in results[results["task"] == task].itertuples()
    ]


MAKERS = [
    unseen_tables,
    pretrained,
    effort_curve,
    large_tables,
    scale,
    honesty_by_case,
    whole_job,
]
