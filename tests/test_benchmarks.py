"""The benchmark harness, with trivial methods and made-up data."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import trapezoid
from sklearn.base import BaseEstimator

import skdistreg
from benchmarks import pages
from benchmarks.accuracy import uci
from benchmarks.common import inputs, methods, problems, report, runner, store
from benchmarks.common.forecasts import Atoms, Gaussian
from benchmarks.common.peers import LEVELS, Peer
from benchmarks.speed import gpu


def fit_marginal(library, X, y, seed):
    assert np.isfinite(X).all()
    return lambda X: Gaussian(np.full(len(X), y.mean()), np.full(len(X), y.std()))


marginal = partial(Peer, "math", fit_marginal)


def always(forecast):
    return SimpleNamespace(predict_dist=lambda X: forecast)


def crps_by_definition(cdf, y):
    below, above = np.linspace(-40, y, 20_001), np.linspace(y, 40, 20_001)
    return trapezoid(cdf(below) ** 2, below) + trapezoid((1 - cdf(above)) ** 2, above)


@pytest.fixture
def listed(monkeypatch, tmp_path):
    """Give a function that puts a table in place of one of the benchmark's inputs."""
    monkeypatch.setenv("SKDISTREG_DATA", str(tmp_path))
    listing = inputs.listing()
    monkeypatch.setattr(inputs, "listing", lambda: listing)

    def put(file, table):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        table.to_csv(tmp_path / file, index=False)
        listing.loc[file, "checksum"] = inputs.checksum(table)

    return put


def test_atoms_crps_is_the_pairwise_definition():
    rng = np.random.default_rng(0)
    values, y = rng.integers(5, size=(20, 9)), rng.integers(5, size=20)
    weights = rng.dirichlet(np.ones(9), size=20)
    gaps = np.abs(values[:, :, None] - values[:, None])
    expected = (weights * np.abs(values - y[:, None])).sum(axis=1)
    expected -= np.einsum("ni,nij,nj->n", weights, gaps, weights) / 2
    assert_allclose(Atoms(values, 3 * weights).crps(y), expected)


@pytest.mark.parametrize("y", [-3.0, 0.0, 1.0, 6.0])
def test_gaussian_crps_with_and_without_a_bound(y):
    forecast, truth = Gaussian(np.array([1.0]), np.array([2.0])), stats.norm(1, 2)
    observed = np.array([y])
    expected = crps_by_definition(truth.cdf, y)
    assert_allclose(forecast.crps(observed), expected, rtol=1e-5)
    expected = crps_by_definition(lambda t: truth.cdf(t) * (t >= 0), y)
    assert_allclose(forecast.clip(0, None).crps(observed), expected, rtol=3e-3)


@pytest.mark.parametrize("truth", [stats.norm(1, 2), stats.gamma(2), stats.t(5)])
def test_few_quantiles_score_as_their_whole_distribution(truth):
    y = truth.ppf((np.arange(100) + 0.5) / 100)
    crossed = np.random.default_rng(0).permutation(truth.ppf(LEVELS))
    forecast = Atoms.from_quantiles(np.tile(crossed, (100, 1)), LEVELS)
    expected = np.mean([crps_by_definition(truth.cdf, value) for value in y])
    assert forecast.crps(y).mean() == pytest.approx(expected, rel=1e-3)


def test_true_gaussian_gets_its_known_scores():
    y = stats.norm(3, 2).ppf((np.arange(2000) + 0.5) / 2000)
    forecast = Gaussian(np.full(2000, 3.0), np.full(2000, 2.0))
    scores = runner.score(always(forecast), None, y)
    expected = [2 / np.sqrt(np.pi), stats.norm(3, 2).entropy(), 2, 0.5, 0.9]
    assert_allclose([scores[name] for name in store.SCORES], expected, rtol=1e-3)


def test_true_discrete_forecast_has_nominal_coverage_and_no_nll():
    outcomes = np.array([0.0, 0, 0, 1])
    forecast = Atoms(np.tile(outcomes, (8000, 1)))
    scores = runner.score(always(forecast), None, np.tile(outcomes, 2000))
    assert scores["coverage_50"] == pytest.approx(0.5, abs=0.02)
    assert scores["coverage_90"] == pytest.approx(0.9, abs=0.02)
    assert "nll" not in scores


def test_nan_forecast_is_not_recorded_as_a_blank():
    with pytest.raises(ValueError, match="NaN for crps"):
        runner.score(always(Atoms(np.full((3, 2), np.nan))), None, np.zeros(3))


def test_run_resumes_and_retries_failures(tmp_path, capsys):
    calls = []

    def flaky(problem):
        calls.append(problem.split)
        if calls == [0, 1]:
            raise RuntimeError("out of luck")
        return marginal(problem)

    assert runner.run({"flaky": flaky}, ["few_rows"], [0, 1, 2], tmp_path) == 1
    assert "out of luck" in capsys.readouterr().err
    assert runner.run({"flaky": flaky}, ["few_rows"], [0, 1, 2, 3, 99], tmp_path) == 0
    assert calls == [0, 1, 2, 1, 3]
    results = report.load_results(tmp_path, ["flaky"])
    assert list(results["split"]) == [0, 2, 1, 3]
    problem, _, y = problems.load_split("few_rows", 0)
    rmse = np.sqrt(np.mean((y - problem.y.mean()) ** 2))
    assert results["rmse"][0] == pytest.approx(rmse, rel=1e-5)


def test_simultaneous_writers_record_each_split_once(tmp_path):
    rows = [{"method": "m", "dataset": "d", "split": i // 4} for i in range(120)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(partial(store.append, tmp_path), rows))
    assert sorted(report.load_results(tmp_path, ["m"])["split"]) == list(range(30))


def test_command_reports_a_pool_and_its_parts(monkeypatch, tmp_path, capsys):
    def pool(problem):
        model = marginal(problem)
        model.named_estimators_ = {"part": marginal(problem).fit()}
        return model

    monkeypatch.setitem(uci.REGISTRY, "pool", pool)
    command = ["--methods", "pool", "--datasets", "few_rows", "--splits", "0-1,5"]
    command.append("--parts")
    table = tmp_path / "table.rst"
    assert uci.main([*command, "--results", str(tmp_path), "--rst", str(table)]) == 0
    assert "pool_part" in capsys.readouterr().out
    assert "few_rows, pool, 3, " in table.read_text(encoding="utf-8")
    assert [row["fit_seconds"] for row in store.read(tmp_path, "pool_part")] == [""] * 3


@pytest.mark.parametrize("splits", ["4-0", "-1", "all", ""])
def test_bad_splits_are_refused(splits, capsys):
    with pytest.raises(SystemExit):
        uci.main([f"--splits={splits}", "--report-only"])
    assert "such as 0-4" in capsys.readouterr().err


def test_published_figures_are_paired_by_split(monkeypatch, tmp_path):
    monkeypatch.setattr(report, "PUBLISHED_SCORES", tmp_path)
    (tmp_path / "uci.csv").write_text(
        "method,dataset,split,crps,rmse,nll\n"
        "A,d,0,2,1,1\nA,d,1,100,1,1\nA,d,2,6,1,1\nB,d,0,9,9,9\n"
    )
    for split, crps in [(0, 1.0), (2, 3.0)]:
        row = {"method": "m", "dataset": "d", "split": split, "crps": crps}
        store.append(tmp_path, row)
    scores = report.load_results(tmp_path, ["m"]), report.load_published("A")
    row = report.summarise(*scores).iloc[0]
    assert (row["CRPS"], row["NLL"]) == ("2.00 ± 1.0", "")
    assert row["published CRPS"] == "4.00 ± 2.0"
    assert report.crps_ratios(*scores).loc["m", "CRPS ratio"] == pytest.approx(0.5)


def test_seattle_is_tested_on_its_last_days_within_its_bound(listed):
    days = {"date": pd.date_range("2020", periods=40).astype(str), "weather": "rain"}
    frame = pd.DataFrame(days).assign(precipitation=range(40), wind=[1, np.nan] * 20)
    listed("tables/seattle-weather.csv", frame)
    problem, X, y = problems.load_split("seattle", 0)
    assert_array_equal(problem.y, range(30))
    assert_array_equal(y, range(30, 40))
    assert list(X) == ["date", "wind"]
    assert marginal(problem).fit().predict_dist(X).values.min() == 0


def test_an_input_must_be_there_and_have_the_listed_values(listed, tmp_path):
    file = "tables/insurance.csv"
    with pytest.raises(FileNotFoundError, match="Machine Learning with R"):
        inputs.load(file)
    listed(file, pd.DataFrame({"age": [1, 2], "sex": ["f", None]}))
    (tmp_path / file).write_text("Age,Sex\n1.00,f\n2.00,\n")
    assert inputs.load(file).shape == (2, 2)
    for changed in "1,f\n3,\n", "1,m\n2,\n":
        (tmp_path / file).write_text(f"age,sex\n{changed}")
        with pytest.raises(OSError, match="expected values"):
            inputs.load(file)


def test_the_manual_and_the_readme_show_the_recorded_results(monkeypatch):
    monkeypatch.delenv("SKDISTREG_DATA", raising=False)
    texts = pages.texts()
    assert set(pages.OUT.glob("*.rst")) <= set(texts)
    for path, text in texts.items():
        assert path.read_text("utf-8") == text, "Run python -m benchmarks.pages."


def test_a_table_without_results_says_so(tmp_path):
    texts = pages.texts(tmp_path)
    assert texts[pages.OUT / "relations.rst"] == pages.UNMEASURED
    assert "times that of" not in texts[pages.README]


def test_harm_is_counted_without_the_control_and_on_the_same_tables(tmp_path):
    def record(label, table, *harms):
        ledger = store.Ledger(tmp_path / "relations" / f"{label}.csv", ["table"])
        before = {"crps_before": 0.5, "coverage_before": 0.9}
        pairs = zip(["another seed", "bounds", "negated"], harms, strict=True)
        rows = [{"change": change, "harms": harm} | before for change, harm in pairs]
        ledger.record({"table": table}, rows)

    record("mdn", "a", True, False, True)
    record("mdn_1.2.0", "a", False, True, True)
    record("mdn_1.2.0", "b", False, False, False)
    table = pages.texts(tmp_path)[pages.OUT / "relations.rst"]
    assert "mdn, 1, 1 of 2, 50.0%, 100.0%, 1, 0, negated (1)" in table


def test_the_list_of_commands_is_complete():
    folder = pages.README.with_name("benchmarks")
    commands = {
        ".".join(path.relative_to(folder).with_suffix("").parts)
        for path in folder.glob("*/*.py")
        if '__name__ == "__main__"' in path.read_text("utf-8")
    }
    listed = re.findall(r"^\| `([\w.]+)`", (folder / "README.md").read_text(), re.M)
    assert {name.removesuffix(".__main__") for name in commands} == set(listed)


def test_configuration_reaches_the_estimator(monkeypatch):
    class Spy(BaseEstimator):
        def __init__(self, size=0, device="auto", random_state=0, integer_target=False):
            self.size, self.device = size, device
            self.random_state, self.integer_target = random_state, integer_target

        def fit(self, X, y):
            return self.get_params(), list(y)

    monkeypatch.setattr(skdistreg, "Spy", Spy, raising=False)
    entry = {"class": "Spy", "params": {"size": 5}}
    X, y = pd.DataFrame({"x": range(5)}), np.arange(5)
    problem = problems.Problem("d", 7, X, y, {"integer_target": True})
    params = {"size": 5, "device": "cpu", "random_state": 7, "integer_target": True}
    assert methods.Configured(entry, problem).fit() == (params, [0, 1, 2, 3, 4])


def test_a_ledger_replaces_the_rows_of_a_run(tmp_path, capsys):
    ledger = store.Ledger(tmp_path / "results.csv", ["task", "size"])
    first, second = {"task": "a", "size": 1}, {"task": "a", "size": 2}
    assert ledger.is_due(first, again=False)
    ledger.record(first, [{"score": 1.0}, {"score": 2.0}])
    ledger.record(second, [{"score": 3.0}])
    ledger.record(first, [{"score": 4.0}])
    assert ledger.is_due(first, again=True)
    assert not ledger.is_due(first, again=False)
    assert "--again repeats them" in capsys.readouterr().err
    assert ledger.read()[["size", "score"]].to_numpy().tolist() == [[2, 3], [1, 4]]


def test_a_run_is_repeated_on_request(tmp_path):
    calls = []
    counted = {"m": lambda problem: calls.append(problem.split) or marginal(problem)}
    for again in (False, False, True):
        runner.run(counted, ["few_rows"], [0], tmp_path, again=again)
    assert calls == [0, 0]
    assert len(store.read(tmp_path, "m")) == 1


def test_the_gpu_benchmark_runs(tmp_path, device, capsys):
    command = ["--device", device, "--methods", "deep_ensemble", "--rows", "12"]
    gpu.main([*command, "--test-rows", "20", "--results", str(tmp_path / "gpu.csv")])
    results = pd.read_csv(tmp_path / "gpu.csv")
    assert set(results["device"]) == {"cpu", device}
    assert (results[gpu.FIGURES] > 0).all(axis=None)
    assert "crps over the CPU's" in capsys.readouterr().out
