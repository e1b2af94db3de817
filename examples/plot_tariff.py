"""
A monotone tariff, and the portfolio's worst year
=================================================

A regulator wants a price that never falls as a car's power rises, a table of
relativities, and the capital for a year that comes once in 200. The policies are
simulated.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skdistreg import AdditiveRegressor

rng, n = np.random.default_rng(0), 20_000
policies = pd.DataFrame(
    {
        "power": rng.uniform(40, 200, n),
        "zone": rng.choice(["city", "town", "country"], n),
        "years": rng.uniform(0.1, 2, n),
    }
)


def true_rate(rows):
    zone = rows["zone"].map({"city": 1.5, "town": 1.2, "country": 1.0})
    return 0.1 * zone * (1 + 1 / (1 + np.exp((120 - rows["power"]) / 15)))


claims = rng.gamma(2.0 * rng.poisson(true_rate(policies) * policies["years"]), 750)
tariff = AdditiveRegressor(exposure_column="years", monotonic_cst={"power": 1})
tariff.fit(policies, claims)

# %%
fig, ax = plt.subplots(layout="constrained")
for i, zone in enumerate(["city", "town", "country"]):
    quotes = pd.DataFrame(
        {"power": np.linspace(40, 200, 100), "zone": zone, "years": 1.0}
    )
    ax.plot(quotes["power"], tariff.predict(quotes), color=f"C{i}", label=zone)
    ax.plot(quotes["power"], 1500 * true_rate(quotes), ":", color=f"C{i}")
ax.set(xlabel="Power in kW", ylabel="Claims a year, forecast and true (dotted)", ylim=0)
_ = ax.legend()

# %%
# The link is the logarithm, so the exponentials of the terms multiply each other.
factors = pd.DataFrame(np.exp(tariff.predict_terms(policies)), columns=policies.columns)
bands = pd.cut(policies["power"], [40, 80, 120, 160, 200])
for column, levels in [("zone", policies["zone"]), ("power", bands)]:
    table = factors[column].groupby(levels, observed=True).mean()
    print((table / table.min()).round(2).to_string(), end="\n\n")

# %%
# Independent policies leave out what they share, such as a hard winter. Even a small
# correlation dominates the total of so many.
next_year = tariff.predict_dist(policies[:5000].assign(years=1.0))
for correlation in (0, 0.01):
    total = next_year.sum(correlation=correlation)
    worst = total.quantile(0.995)[0] / total.mean()[0]
    print(
        f"Correlation {correlation}: the 99.5% quantile is {worst:.2f} times the mean."
    )
