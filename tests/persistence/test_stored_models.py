"""Models stored by earlier releases load and forecast as they did."""

import pickle
import subprocess
import sys
from copy import copy
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone

import skdistreg
from skdistreg._storage._format import FORMAT
from tests.persistence.make_stored_models import HERE, main, write_models
from tests.persistence.models import Gated, make_inputs, table_for
from tests.persistence.tables import check_forecasts

ESTIMATORS = {
    value
    for value in vars(skdistreg).values()
    if isinstance(value, type) and issubclass(value, BaseEstimator)
}


def check_folder(folder, rtol, mixtures_tol=0.0):
    """Compare every model in a folder with its forecasts; return their classes."""
    kinds = set()
    for record in sorted(Path(folder).glob("*.json")):
        X = table_for(record.stem)
        saved = skdistreg.load(record.with_suffix(".skd"), backbone=Gated())
        pickled = pickle.loads(record.with_suffix(".pkl").read_bytes())
        for model in saved, pickled:
            check_forecasts(model, record, rtol, mixtures_tol)
            clone(model)  # fails if a new parameter has no migration
            if "streamed" in record.stem:
                assert model.partial_fit(X, make_inputs()[1]).n_iter_ == 3
            kinds.add(type(model))
    return kinds


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_models_of_every_released_format_forecast_as_they_did(number):
    # From format 3 on, some layers run in float32, whose rounding differs by processor.
    rtol = 1e-6 if number < 3 else 1e-4
    kinds = check_folder(HERE / f"stored/format{number}", rtol, mixtures_tol=1e-3)
    assert kinds, "Run tests/persistence/make_stored_models.py for a new format."
    assert number < FORMAT or kinds == ESTIMATORS


def test_the_stored_models_use_the_optional_parts_of_a_forecast():
    def model(number, name):
        return skdistreg.load(HERE / f"stored/format{number}/{name}.skd")._model

    assert len(model(1, "weighted-bounds-long").finish.steps.cuts) == 2
    for number in range(1, FORMAT + 1):
        inputs = model(number, "weighted-bounds-long").encoding.inputs
        assert inputs.whitening
        assert inputs.columns[2].scaling.warp
        memory = model(number, "neighbors-long").predictor.head
        assert memory.twin_bonus > 0
        assert memory.blur > 0
        assert len(memory.candidates.starts) < len(np.unique(memory.candidates.y))
    for name in ("weighted-skewed-long", "mdn-skewed-long"):
        assert model(2, name).finish.steps.curve
        assert model(2, name).encoding.targets.log_scale
    assert model(2, "weighted-skewed-long").finish.tails.upper.share > 0
    assert model(2, "weighted-outputs-long").finish.steps.output_curves
    assert model(2, "crps-trend-table").encoding.baseline.trend
    assert model(2, "mdn-exposure-long").rate.share > 0
    assert skdistreg.load(HERE / "stored/format2/pooled-long.skd")._calibration


def test_a_fresh_process_gives_the_same_forecasts(models, tmp_path):
    write_models(models, tmp_path)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 120_000 * len(
        models
    )
    code = (
        "import sys; from tests.persistence.test_stored_models import *; "
        "assert check_folder(sys.argv[1], rtol=1e-12) == ESTIMATORS"
    )
    subprocess.run(
        [sys.executable, "-c", code, tmp_path], check=True, cwd=HERE / "../.."
    )


def test_the_script_does_not_overwrite(path, capsys):
    path.write_text("released")
    with pytest.raises(SystemExit):
        main(["--folder", str(path.parent)])
    assert "--overwrite" in capsys.readouterr().err
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("number", [1, 2, 3])
def test_older_networks_take_a_stream_and_a_warm_start(number):
    for path in sorted((HERE / f"stored/format{number}").glob("*.skd")):
        model, X = skdistreg.load(path, backbone=Gated()), table_for(path.stem)
        if not hasattr(model, "warm_start"):
            continue
        y, before = model.sample(X, 1, random_state=0)[:, 0], model._model.predictor
        model.set_params(warm_start=True, learning_rate=1e-12, max_iter=1)
        for after in copy(model).fit(X, y), copy(model).partial_fit(X, y):
            assert np.isfinite(after.predict(X)).all()
            if "streamed" not in path.stem and model.backbone is None:
                for name, weight in before.weights.items():
                    np.testing.assert_allclose(
                        after._model.predictor.weights[name], weight, atol=1e-6
                    )
