"""The manual's tables and the README's figures, as text.

Each function in a module's ``MAKERS`` takes the folder of results, and returns the rows
of the table that bears its name. Other authors' scores are in results/published/.
"""

from pathlib import Path

import pandas as pd

from benchmarks.common import report
from benchmarks.pages import accuracy, papers, readme, robustness, speed
from benchmarks.pages.reading import Unmeasured

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "benchmarks" / "results"
OUT = ROOT / "docs" / "results"
README = ROOT / "README.rst"
UNMEASURED = "This table has not been measured for this release.\n"


def texts(results: Path = RESULTS) -> dict[Path, str]:
    """Return the text of every generated file, by its path."""
    tables, found = {}, {}
    for make in [*accuracy.MAKERS, *robustness.MAKERS, *speed.MAKERS, *papers.MAKERS]:
        name = make.__name__
        try:
            table = pd.DataFrame(make(results)).fillna("")
        except Unmeasured:
            table = pd.DataFrame()
        if len(table):
            tables[name] = table
        found[OUT / f"{name}.rst"] = report.to_rst(table) if len(table) else UNMEASURED
    return found | {README: readme.rewrite(README.read_text("utf-8"), tables)}
