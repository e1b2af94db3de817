"""Training on another device than the CPU.

Meta tensors hold no values. Mixing them with CPU tensors fails, as it does on a GPU,
and so does anything for which a GPU would have to wait for the host.
"""

import numpy as np
import pytest
import torch
from torch import nn

from skdistreg._fit._training import _devices
from skdistreg._fit._training._trainer import Trainer
from tests.estimators.cases import NETWORKS, linear

X, y = linear(80)
X[:, 2] = np.arange(80) % 40
COUNTS = {"integer_target": True, "target_bounds": (0, None)}


class Done(Exception):
    pass


@pytest.mark.parametrize(
    ("name", "n_outputs", "params"),
    [
        *[(name, k, COUNTS) for name in NETWORKS for k in (1, 2)],
        ("WeightedCRPS", 1, {"n_heads": 1, "solver": "soap", "batch_size": 20}),
        ("MDN", 1, {"bayesian": True, "target_bounds": (0, None)}),
        ("DeepEnsemble", 1, {"backbone": nn.LazyBatchNorm1d()}),
        ("DENSE", 1, {"lcd_form": "exact", "batch_size": 32}),
        ("DENSE", 1, {"lcd_form": "asymptotic"}),
    ],
    ids=str,
)
def test_steps_stay_on_the_device(make, monkeypatch, name, n_outputs, params):
    def train(network, objective, split, settings, seeds, device, resume):
        meta = torch.device("meta")
        trainer = Trainer(network, objective, split, settings, seeds, meta)
        losses = [trainer.epoch()]
        with trainer.averaged():
            losses.append(trainer.validate())
        assert all(loss.is_meta and loss.shape == (len(seeds),) for loss in losses)
        raise Done

    monkeypatch.setattr("skdistreg._fit._training._workers.train", train)
    targets = np.abs(np.column_stack([y, 3 * X[:, 0]])[:, :n_outputs]).round()
    model = make(name, categorical_features=[2], **{"batch_size": 40} | params)
    with pytest.raises(Done):
        model.fit(X, targets)


@pytest.mark.parametrize("missing", ["cuda:99", "meta", "abacus"])
def test_a_missing_device(make, network, missing):
    with pytest.raises(ValueError, match=f"device='{missing}' is not available"):
        make(network, device=missing).fit(X, y)


def test_predicting_needs_no_training_device(make):
    model = make("MDN", max_iter=1).fit(X, y)
    expected = model.predict(X)
    assert np.array_equal(model.set_params(device="cuda:99").predict(X), expected)


def test_the_callers_default_device_does_not_matter(make, name):
    def run():
        return make(name, max_iter=1).fit(X, y).predict_dist(X[:5]).crps(y[:5])

    with torch.device("meta"):
        inside = run()
    assert np.array_equal(inside, run())


@pytest.mark.parametrize("error", ["no kernel image is available", "out of memory"])
def test_a_card_that_torch_cannot_drive_is_passed_over(make, monkeypatch, error):
    def fail(device):
        raise RuntimeError(error)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(_devices, "_take_step", fail)
    with pytest.warns(UserWarning, match=f"{error}.*CPU is used"):
        assert make("MDN", device="auto", max_iter=1).fit(X, y).device_ == "cpu"


def test_what_a_device_lacks_is_named(make, monkeypatch):
    def train(*arguments):
        raise NotImplementedError("'aten::linalg_qr' is not implemented")

    monkeypatch.setattr(_devices, "_take_step", lambda device: None)
    monkeypatch.setattr("skdistreg._fit._training._workers.train", train)
    with pytest.raises(ValueError, match=r"device='mps' lacks.*linalg_qr"):
        make("CRPS", device="mps").fit(X, y)
