"""pickle, joblib, skops and copies."""

import copy
import io
import pickle

import joblib
import pytest
import skops.io
import torch
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skdistreg as sk
from skdistreg._storage import _format
from tests.persistence.models import (
    TINY,
    Gated,
    assert_same_forecasts,
    make_inputs,
    table_for,
)

TABLES, Y = make_inputs()
X = TABLES["array"]


def named_in(data):
    """Return the (module, name) of every global in a pickle."""
    found = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            found.add((module, name))
            return super().find_class(module, name)

    Recorder(io.BytesIO(data)).load()
    return found


def through_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


def through_skops(model, path):
    skops.io.dump(model, path)
    return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))


def test_pickles_name_only_public_classes_and_hold_no_tensors(models):
    for name, model in models.items():
        names = named_in(pickle.dumps(model))
        assert ("skdistreg", type(model).__name__) in names
        for module, attribute in names:
            if module.startswith("skdistreg"):
                assert module == "skdistreg", name
                assert attribute in sk.__all__, name
            assert not module.startswith(("torch._", "torch.storage", "pandas")), name


@pytest.mark.parametrize("through", [through_joblib, through_skops])
def test_other_formats(models, through, tmp_path):
    for name, model in models.items():
        assert_same_forecasts(through(model, tmp_path / name), model, table_for(name))


@pytest.mark.parametrize("through", [through_joblib, through_skops])
def test_a_pipeline_with_a_backbone_on_the_device(through, device, path):
    network = sk.MDNRegressor(
        **TINY, backbone=Gated().to(device), device=torch.device(device)
    )
    model = make_pipeline(StandardScaler(), network).fit(X, Y)
    loaded = through(model, path)
    assert {p.device.type for p in loaded[-1].backbone.parameters()} == {"cpu"}
    assert_same_forecasts(loaded, model, X)


@pytest.mark.parametrize("through", [through_joblib, through_skops])
def test_metadata_requests_are_plain_data(through, path):
    with config_context(enable_metadata_routing=True):
        network = sk.MDNRegressor().set_fit_request(sample_weight="w")
        model = sk.ConformalRegressor(network).set_fit_request(groups=None)
    assert {module for module, _ in named_in(pickle.dumps(model))} == {"skdistreg"}
    loaded = through(model, path)
    assert vars(loaded).keys() == vars(model).keys()
    assert repr(loaded.get_metadata_routing()) == repr(model.get_metadata_routing())
    assert loaded.estimator.get_metadata_routing().fit.requests["sample_weight"] == "w"


def test_skops_asks_before_it_trusts_a_backbone(models):
    data = skops.io.dumps(models["mdn-gated-array"])
    assert "tests.persistence.models.Gated" in skops.io.get_untrusted_types(data=data)


def test_a_newer_pickle_is_refused(models, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_format, "FORMAT", _format.FORMAT + 1)
        pickles = [pickle.dumps(model) for model in models.values()]
    for data in pickles:
        with pytest.raises(ValueError, match="newer skdistreg"):
            pickle.loads(data)


def test_migrations_run_in_order_on_both_forms(path, monkeypatch):
    model, now = sk.MDNRegressor(n_members=2), _format.FORMAT
    data = pickle.dumps(model)
    sk.save(model, path)
    monkeypatch.setattr(_format, "FORMAT", now + 2)
    migrations = {
        now: lambda kind, state: state | {"n_members": state["n_members"] + 1},
        now + 1: lambda kind, state: state | {"n_members": state["n_members"] * 10},
    }
    monkeypatch.setattr(_format, "MIGRATIONS", migrations)
    assert pickle.loads(data).n_members == sk.load(path).n_members == 30


def test_every_earlier_format_has_a_migration():
    assert sorted(_format.MIGRATIONS) == list(range(1, _format.FORMAT))


def test_copies(models):
    model = models["mdn-gated-array"]
    shallow, deep = copy.copy(model), copy.deepcopy(model)
    assert shallow.backbone is model.backbone
    assert deep.backbone is not model.backbone
    assert vars(shallow) is not vars(model)
    for twin in shallow, deep, clone(model).fit(X, Y):
        assert_same_forecasts(twin, model, X)
