"""The tables of time and memory."""

from benchmarks.common.report import number
from benchmarks.pages.reading import ORDER, recorded


def _in_order(rows):
    return rows.sort_values("method", key=lambda m: m.map(ORDER.index), kind="stable")


def speed(results):
    """Return the times over the forest's, for the fit and for each kind of forecast."""
    rows = _in_order(recorded(results / "speed.csv", "target == 'plain'"))
    rows = rows[(rows["call"] == "fit") | rows["rows"].isin([1, 10_000])]
    rows = rows[(rows["rows"] > 1) | (rows["call"] == "predict_quantiles")]
    names = rows["call"].where(rows["rows"] > 1, "one row")
    names = names.str.replace("^(predict|score)_", "", regex=True)
    rows = rows.assign(name=names, ratio=rows["seconds"] / rows["forest_seconds"])
    columns = [*names[names != "one row"].unique(), "one row"]
    table = rows.pivot_table("ratio", "method", "name", sort=False)
    table.loc["the forest's seconds"] = rows.groupby("name")["forest_seconds"].median()
    table = table.reindex(columns=columns).map(lambda value: number(value, 2))
    return table.reset_index()


def threads(results):
    """Return the time with default threads over that with one, on a busy machine."""
    rows = _in_order(recorded(results / "speed_threads.csv"))
    rows = rows.assign(ratio=rows["default"] / rows["one_thread"])
    table = rows.pivot_table("ratio", "method", "task", sort=False)
    return table.map("{:.2f}".format).reset_index()


def budgets(results):
    """Return the seconds of fits with two jobs, and with a limit on their time."""
    return [
        {
            "setting": row.setting,
            "method": row.method,
            "rows": f"{row.rows:,}",
            "seconds": f"{row.seconds:.1f}",
            "first fit": number(row.first_seconds),
            "reference": f"{row.reference:.1f}",
            "ratio": f"{row.seconds / row.reference:.2f}",
        }
        for row in recorded(results / "speed_budgets.csv").itertuples()
    ]


def cold_start(results):
    """Return the time and the memory of a new process, up to its first forecast."""
    return [
        {
            "estimator": row.estimator,
            "release": row.release,
            "torch installed": "yes" if row.torch else "no",
            "seconds": f"{row.seconds:.2f}",
            "MB": f"{row.megabytes:.0f}",
        }
        for row in recorded(results / "cold_start.csv").itertuples()
    ]


def scale(results):
    """Return the time and the memory of a fit as the rows grow."""
    rows = recorded(results / "scale.csv").sort_values(["rows", "method"])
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
        for row in rows.itertuples()
    ]


MAKERS = [speed, threads, budgets, cold_start, scale]
