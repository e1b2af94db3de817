"""
Delivery times: a mixed table, tuned and explained
==================================================

A table with text, categories, booleans and missing values goes into the model as it
is. scikit-learn's grid search and permutation importance then judge the whole
distribution, once they are given ``crps_scorer``.
"""

# %%
# Simulated orders
# ----------------
# Distance, vehicle and rush hour set the usual time. The weather only makes it less
# certain, leaving the mean as it is, and the order's value has no effect.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, train_test_split

rng, n = np.random.default_rng(0), 3000
orders = pd.DataFrame(
    {
        "distance": rng.gamma(4, 1, n),
        "vehicle": rng.choice(["bicycle", "scooter", "van"], n),
        "rush_hour": rng.random(n) < 0.3,
        "weather": pd.Categorical(rng.choice(["clear", "storm"], n, p=[0.7, 0.3])),
        "value": rng.lognormal(3, 1, n),
    }
)
pace = orders["vehicle"].map({"bicycle": 4.0, "scooter": 2.5, "van": 3.0})
usual = 10 + pace * orders["distance"] + 6 * orders["rush_hour"]
shape = np.where(orders["weather"] == "storm", 5, 150)
minutes = usual * rng.gamma(shape, 1 / shape)
orders.loc[rng.random(n) < 0.05, "distance"] = np.nan
orders.loc[rng.random(n) < 0.05, "vehicle"] = None
X_train, X_test, y_train, y_test = train_test_split(orders, minutes, random_state=0)
orders.head()

# %%
# Search by the CRPS
# ------------------
# Scorers are negated, so that higher is better. One member and few epochs keep the
# search short.
from skdistreg import WeightedCRPSRegressor, predict_dist
from skdistreg.metrics import crps_scorer

search = GridSearchCV(
    WeightedCRPSRegressor(n_members=1, max_iter=5, random_state=0),
    {"hidden_layer_sizes": [(16,), (64, 64)], "learning_rate": [0.001, 0.01]},
    scoring=crps_scorer,
    cv=3,
).fit(X_train, y_train)
results = pd.DataFrame(search.cv_results_).sort_values("rank_test_score")
print(results.filter(regex="param_|mean_test|std_test").to_string(index=False))

# %%
# Which columns matter?
# ---------------------
# The RMSE judges only the mean, so it finds next to no use for the weather. The CRPS
# shows that the forecast needs it. Both dismiss the order's value.
from sklearn.inspection import permutation_importance

importances = permutation_importance(
    search.best_estimator_,
    X_test,
    y_test,
    scoring={"CRPS": crps_scorer, "RMSE": "neg_root_mean_squared_error"},
    n_repeats=3,
    random_state=0,
)
figure, axes = plt.subplots(1, 2, figsize=(10, 3), sharey=True, layout="constrained")
for ax, (name, result) in zip(axes, importances.items(), strict=True):
    ax.barh(orders.columns, result.importances_mean, xerr=result.importances_std)
    ax.set_xlabel(f"Rise in {name} when shuffled, in minutes")

# %%
# One order in two kinds of weather
# ---------------------------------
# :func:`~skdistreg.predict_dist` takes the search itself. A storm calls for a much
# later promise to the customer.
from skdistreg.plots import DistributionDisplay

order = {"distance": 5.0, "vehicle": "van", "rush_hour": False, "value": 20.0}
cases = pd.DataFrame(order | {"weather": ["clear", "storm"]})[orders.columns]
forecast = predict_dist(search, cases)
figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
for row, promise in enumerate(forecast.quantile(0.95)):
    name = f"{cases['weather'][row]}: 95% arrive within {promise:.0f} minutes"
    DistributionDisplay.from_predictions(
        None, forecast, row=row, ax=ax, color=f"C{row}", name=name
    )
ax.set_xlabel("Minutes")
plt.show()
