"""Write the manual's tables and the README's figures from benchmarks/results/.

    python -m benchmarks.page

It fits nothing and needs no data. Other authors' scores are in results/published/.
Every ratio is taken on the splits that both sides have.
"""

from pathlib import Path

import pandas as pd

from benchmarks import page_jobs, page_papers, page_readme, report
from benchmarks.problems import UCI
from benchmarks.report import geometric_mean, mean_and_error, number

RESULTS = Path(__file__).parent / "results"
OUT = Path(__file__).parents[1] / "docs" / "results"
OURS = ["distributional"]
PEERS = [
    "extra_trees",
    "random_forest",
    "ngboost",
    "lightgbm",
    "catboost_quantile",
    "catboost_gaussian",
    "engression",
]
KEYS = ["dataset", "split"]


def results(method):
    """Return a method's results on the splits on which our main estimator was run."""
    splits = report.load_results(RESULTS, OURS[:1])[KEYS]
    return report.load_results(RESULTS, [method]).merge(splits)


def all_published():
    return pd.read_csv(report.PUBLISHED_SCORES / "uci.csv")


def paired(ours, theirs):
    """Yield each data set's name and rows; their columns end in _b."""
    yield from ours.merge(theirs, on=KEYS, suffixes=("", "_b")).groupby("dataset")


def ratio(rows, score="crps"):
    return rows[score].mean() / rows[f"{score}_b"].mean()


def headline():
    scores = all_published().merge(results("distributional")[KEYS])
    best_nll = (
        scores.groupby(["dataset", "method"])["nll"].mean().groupby("dataset").min()
    )
    table, ratios = [], {}
    for name, rows in paired(
        results("distributional"), report.load_published("WCRPS_e")
    ):
        ratios[name] = ratio(rows)
        table.append(
            {
                "data set": name,
                "splits": str(len(rows)),
                "CRPS": mean_and_error(rows["crps"]),
                "CRPS ratio": f"{ratios[name]:.3f}",
                "RMSE ratio": f"{ratio(rows, 'rmse'):.3f}",
                "NLL": mean_and_error(rows["nll"]),
                "best published NLL": f"{best_nll[name]:.2f}",
                "50% cover": f"{rows['coverage_50'].mean():.3f}",
                "90% cover": f"{rows['coverage_90'].mean():.3f}",
                "fit s": number(rows["fit_seconds"].mean(), 2),
            }
        )
    rest = geometric_mean(v for name, v in ratios.items() if name != "naval")
    table.append(
        {
            "data set": "geometric mean",
            "CRPS ratio": f"{geometric_mean(ratios.values()):.3f}",
        }
    )
    table.append({"data set": "without naval", "CRPS ratio": f"{rest:.3f}"})
    return table


def comparison():
    """Return the table of all methods."""
    published, table = report.load_published("WCRPS_e"), []
    for method in OURS + PEERS:
        sets = dict(paired(results(method), published))
        row = {"method": method} | {
            n: f"{ratio(sets[n]):.2f}" for n in UCI if n in sets
        }
        if all(name in sets for name in UCI):
            mean = geometric_mean(map(ratio, sets.values()))
            rest = geometric_mean(ratio(r) for n, r in sets.items() if n != "naval")
            row |= {"mean": f"{mean:.2f}", "without naval": f"{rest:.2f}"}
        table.append(row)
    return table


def pages():
    """Return the text of every generated file, by its path."""
    makers = headline, comparison
    tables = {
        make.__name__: pd.DataFrame(make()).fillna("")
        for make in (*makers, *page_jobs.MAKERS, *page_papers.MAKERS)
    }
    texts = {OUT / f"{name}.rst": report.to_rst(t) for name, t in tables.items()}
    return texts | {page_readme.README: page_readme.readme(tables)}


def main():
    OUT.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text, "utf-8", newline="\n")
        print(f"Wrote {path}")


if __name__ == "__main__":
    main()
