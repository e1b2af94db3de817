"""The README's headline figures, from the manual's tables."""

import re
import textwrap
from collections.abc import Iterator

import pandas as pd

from benchmarks.common.broad import LAST_RELEASE

_GENERATED = re.compile(r"(?<=benchmarks\.pages writes this list\.\n\n)(?:.+\n)+")


def headlines(tables: dict[str, pd.DataFrame]) -> Iterator[str]:
    """Yield a sentence or two for each figure whose table has been measured."""
    tables = {name: t.set_index(t.columns[0]) for name, t in tables.items()}

    def row(table: str, label: str) -> dict[str, str]:
        found = table in tables and label in tables[table].index
        return tables[table].loc[label].to_dict() if found else {}

    if real := row("real_tables", "report"):
        yield (
            f"On {real['tables']} real tables that shaped none of its defaults, its "
            f"CRPS is **{float(real['CRPS over simple']):.2f} times that of the best "
            f"of three simple models**, and {float(real['90% cover']):.0%} of the "
            "targets lie in its 90% intervals. A fit on their 600 rows or fewer takes "
            f"{real['mean fit s']} seconds on average."
        )
    if mean := row("pretrained", "geometric mean"):
        own = tables["pretrained"]["distributional"].iloc[:-2].astype(float)
        yield (
            f"On {len(own)} ScoringBench tables its CRPS is "
            f"**{float(mean['distributional']):.2f} times that of the pretrained "
            "TabICL v2**, whose scores are the published ones, model-transcribed. It "
            f"loses on {(own > 1).sum()} tables, with {own.max():.2f} at worst. The "
            "defaults were developed on other folds of these tables, so expect less "
            "on yours."
        )
    if uci := row("uci", "without naval"):
        yield (
            f"On the UCI benchmark, without naval, its CRPS is "
            f"{float(uci['CRPS ratio']):.2f} times that of the best model in the first "
            "paper below. Those splits shaped its defaults."
        )
    if made := row("generated_tables", "distributional"):
        yield (
            f"Of {made['tables']} generated awkward tables, it gets {made['wrong']} "
            "plainly wrong."
        )
    if pairs := row("relations", "distributional"):
        yield (
            f"Changes that should be harmless, such as a useless column, hurt it in "
            f"{pairs['share']} of trials ({pairs[f'share in {LAST_RELEASE}']} in "
            f"release {LAST_RELEASE})."
        )
    if (ours := row("speed", "distributional")) and (fast := row("speed", "weighted")):
        yield (
            f"On 8,600 rows and one core of an AMD EPYC, it takes {ours['fit']} times "
            f"as long as a quantile forest to fit, and {ours['quantiles']} times as "
            "long to forecast. ``WeightedCRPSRegressor``, our fast network, takes "
            f"{fast['fit']} and {fast['quantiles']} times as long."
        )


def rewrite(readme: str, tables: dict[str, pd.DataFrame]) -> str:
    """Return the README with its list of figures written anew."""
    style = {"initial_indent": "- ", "subsequent_indent": "  "}
    items = (
        textwrap.fill(text, 96, break_on_hyphens=False, **style) + "\n"
        for text in list(headlines(tables)) or ["No figure has been measured yet."]
    )
    before, after = _GENERATED.split(readme)
    return before + "".join(items) + after
