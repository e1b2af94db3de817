"""The tables of harmless changes, generated tables, awkward targets and whole jobs."""

import pandas as pd

from benchmarks.common import broad
from benchmarks.common.broad import LAST_RELEASE
from benchmarks.common.report import number
from benchmarks.common.store import Ledger
from benchmarks.pages.reading import cells, methods_in, recorded
from benchmarks.robustness import honesty
from benchmarks.robustness.awkward import CASES
from benchmarks.robustness.generated_tables import faults
from benchmarks.robustness.relations import against_release
from benchmarks.robustness.whole_job import TASKS

FIRST_UNSEEN_SEED = 1400
HONESTY_NAMES = {
    "crps": "CRPS",
    "above_50": "above 50%",
    "above_995": "above 99.5%",
    "above_99": "above 99%",
    "observed_mass": "observed mass",
}


def _share(harms):
    return f"{harms.mean():.1%}" if len(harms) else ""


def relations(results):
    """Return how often a change does harm, now and in the last release."""
    folder, table = results / "relations", []
    for method in methods_in(folder):
        own = recorded(folder / f"{method}.csv")
        keys = ["table", "change"]
        old = Ledger(folder / f"{method}_{LAST_RELEASE}.csv", keys).read()
        is_control = own["change"] == "another seed"
        pairs, control = own[~is_control], own[is_control]
        before = old.merge(pairs[keys]).get("harms", [])
        upgrades = against_release(own, old)
        counts = pairs.groupby("change")["harms"].sum()
        table.append(
            {
                "method": method,
                "tables": str(len(control)),
                "harmed pairs": f"{pairs['harms'].sum()} of {len(pairs)}",
                "share": _share(pairs["harms"]),
                f"share in {LAST_RELEASE}": _share(before),
                "tables harmed by the seed": str(control["harms"].sum()),
                "by the upgrade": str(upgrades["harms"].sum()) if len(upgrades) else "",
                "worst change": (
                    f"{counts.idxmax()} ({counts.max()})" if counts.max() else ""
                ),
            }
        )
    return table


def generated_tables(results):
    """Return how many forecasts are wrong, on the seeds that shaped nothing."""
    folder, table = results / "generated_tables", []
    for method in methods_in(folder):
        rows = broad.read(folder, method).query(f"table >= {FIRST_UNSEEN_SEED}")
        if rows.empty:
            continue
        summary, wrong = broad.summarise(rows), faults(rows) != ""
        table.append(
            {
                "method": method,
                "tables": str(len(rows)),
                "wrong": str(wrong.sum()),
                "share": _share(wrong),
                "of those, refused": str(summary["failed"]),
                "CRPS over simple": f"{summary['CRPS over the best simple model']:.3f}",
                "90% cover": f"{summary['90% coverage']:.3f}",
                "mean fit s": number(summary["mean fit s"], 2),
            }
        )
    return table


def honesty_by_case(results):
    """Return DistributionalRegressor's figures, and the aims that it misses."""
    query = "seed == 0 and method == 'distributional'"
    rows = recorded(results / "honesty.csv", query).set_index("case")
    rows = rows.reindex(columns=["simulated", *honesty.FIGURES])
    missed = honesty.misses(rows)["missed"].replace(HONESTY_NAMES, regex=True)
    table = [
        {"case": case, "misses": missed.get(case, "")}
        | cells(rows.loc[case, honesty.FIGURES])
        for case in CASES
        if case in rows.index
    ]
    table = pd.DataFrame(table, columns=["case", *honesty.FIGURES, "misses"])
    return table.rename(columns=HONESTY_NAMES)


def whole_job(results):
    """Return DistributionalRegressor beside the classical model of each task."""
    rows = recorded(results / "whole_job.csv", "method == 'distributional'")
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
        for row in rows[rows["task"] == task].itertuples()
    ]


MAKERS = [relations, generated_tables, honesty_by_case, whole_job]
