"""The ScoringBench harness, on made-up tables and scores."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy import scoringbench
from benchmarks.common import inputs, report, store
from tests.test_benchmarks import marginal


def test_folds_are_disjoint_and_cut_to_size():
    tests = [scoringbench.fold_rows(1000, fold)[1] for fold in range(5)]
    assert sorted(np.concatenate(tests)) == list(range(1000))
    train, test = scoringbench.fold_rows(5000, 1)
    assert (len(set(train)), len(set(test))) == (2400, 600)
    assert not set(train) & set(test)


def test_ratios_use_only_the_folds_that_both_have():
    columns = ["method", "dataset", "split", "crps"]
    own = pd.DataFrame([("a", "t", 0, 3.0), ("a", "t", 2, 50.0)], columns=columns)
    other = pd.DataFrame([("b", "t", 0, 2.0), ("b", "t", 1, 9.0)], columns=columns)
    assert scoringbench.ratios(own, other).loc["t", "a"] == 1.5


def test_a_run_resumes_and_is_set_against_the_published_scores(
    monkeypatch, tmp_path, capsys
):
    folder, results = tmp_path / "scoringbench", tmp_path / "results"
    folder.mkdir()
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"kind": rng.choice([1, 2, np.nan], 100), "y": range(100)})
    for name in "scored_one", "other":
        table.to_csv(folder / f"{name}.csv.gz", index=False)
    files = [f"scoringbench/{name}.csv.gz" for name in ("scored_one", "other")]
    entry = {"header": True, "checksum": inputs.checksum(table), "source": ""}
    entry |= {"preparation": "", "categorical": ["kind", ""]}
    monkeypatch.setattr(inputs, "listing", lambda: pd.DataFrame(entry, files))
    (tmp_path / "scoringbench.csv").write_text(
        "dataset,split,method,crps\nscored_one,0,tabicl_v2,4\nscored_one,1,tabicl_v2,1"
    )
    monkeypatch.setattr(report, "PUBLISHED_SCORES", tmp_path)
    monkeypatch.setenv("SKDISTREG_DATA", str(tmp_path))
    monkeypatch.setitem(scoringbench.REGISTRY, "marginal", marginal)
    command = ["--methods", "marginal", "--folds", "0", "--results", str(results)]

    assert scoringbench.main([*command, "--tables", "scored"]) == 0
    (row,) = store.read(results, "marginal")
    assert f"{float(row['crps']) / 4:.3f}" in capsys.readouterr().out
    assert scoringbench.main(command) == 0
    assert "scored_one" not in capsys.readouterr().err
    assert len(store.read(results, "marginal")) == 2
    with pytest.raises(SystemExit):
        scoringbench.main([*command, "--folds", "5"])
