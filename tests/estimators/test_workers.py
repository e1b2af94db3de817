"""Members, folds and searches on threads, processes and a Dask cluster."""

from itertools import chain

import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from benchmarks.accuracy import uci
from benchmarks.common import store
from skdistreg.metrics import crps_scorer
from tests.estimators.cases import forecast, linear
from tests.estimators.doomed import Doomed

X, y = linear()


def assert_same(model, other):
    assert_allclose(forecast(model, X[:20]), forecast(other, X[:20]), atol=2e-3)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_train_the_same_members(make, name, backend):
    def fit(n_jobs):
        model = make(name, n_members=3, max_iter=3, calibrate=False)
        return model.set_params(n_jobs=n_jobs).fit(X, y)

    with parallel_config(backend):
        assert_same(fit(2), fit(None))


def test_workers_stop_on_their_own_and_resume(make):
    options = {"n_members": 3, "n_iter_no_change": 2, "max_iter": 40}
    spread, serial = (make("MDN", n_jobs=n, **options) for n in (3, None))
    with parallel_config("threading"):
        assert_same(spread.fit(X, y), serial.fit(X, y))
        stopped = spread.loss_curve_[-1] == spread.loss_curve_[-2]
        assert 0 < stopped.sum() < 3
        assert_allclose(spread.loss_curve_, serial.loss_curve_, atol=1e-3)
        for _ in range(3):
            assert_same(spread.partial_fit(X, y), serial.partial_fit(X, y))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # any free port
        local_directory=str(tmp_path_factory.mktemp("dask")),
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.mark.thorough
def test_members_on_a_cluster(client, make, fitted):
    with parallel_config("dask"):
        members = make("WeightedCRPS", n_jobs=2).fit(X, y)
        pool = make("Pooled").set_params(n_jobs=2).fit(X, y)
    assert_same(members, fitted("WeightedCRPS"))
    assert_same(pool, fitted("Pooled"))


@pytest.mark.thorough
def test_a_search_on_a_cluster(client, make):
    grid = {"learning_rate": [1e-6, 0.03]}
    search = GridSearchCV(make("MDN", max_iter=3), grid, scoring=crps_scorer, cv=2)
    expected = search.fit(X, y).cv_results_["mean_test_score"]
    with parallel_config("dask"):
        search.set_params(n_jobs=2, error_score="raise").fit(X, y)
    assert_allclose(search.cv_results_["mean_test_score"], expected, rtol=1e-4)
    assert search.best_params_ == {"learning_rate": 0.03}


@pytest.mark.thorough
def test_members_survive_the_death_of_a_worker(client, make, tmp_path):
    client.wait_for_workers(2, timeout=120)
    backbone = Doomed(tmp_path / "killed")
    with parallel_config("dask"):
        model = make("MDN", backbone=backbone, n_jobs=2).fit(X, y)
    assert backbone.marker.exists()
    assert_same(model, make("MDN", backbone=backbone).fit(X, y))


@pytest.mark.thorough
def test_folds_survive_the_death_of_a_worker(client, make, tmp_path):
    client.wait_for_workers(2, timeout=120)
    model = make("MDN", backbone=Doomed(tmp_path / "killed"), max_iter=3)
    folds = list(KFold(3).split(X))
    expected = cross_val_score(model, X, y, scoring=crps_scorer, cv=folds)
    # joblib sends each array above 1 kB to one worker, with which it would be lost.
    # So every worker gets them all, and Dask must not drop the spare copies.
    client.amm.stop()
    with parallel_config("dask", scatter=[X, y, *chain(*folds)]):
        scores = cross_val_score(model, X, y, scoring=crps_scorer, cv=folds, n_jobs=2)
    assert model.backbone.marker.exists()
    assert_allclose(scores, expected, rtol=1e-4)


@pytest.mark.thorough
def test_the_benchmark_on_a_cluster(client, tmp_path):
    """Each fit is one task, so that its CPU time is all counted."""
    client.wait_for_workers(2, timeout=120)  # with one, joblib runs the fit itself
    command = ["--methods", "mdn", "--datasets", "few_rows", "--splits", "0"]
    command += ["--results", str(tmp_path), "--scheduler", client.scheduler.address]
    with pytest.importorskip("distributed").get_task_stream(client) as stream:
        assert uci.main(command) == 0
    assert len(stream.data) == 1
    assert float(store.read(tmp_path, "mdn")[0]["crps"]) > 0
