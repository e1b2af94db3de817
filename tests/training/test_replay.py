"""A training step is one graph, which stays the same from step to step."""

import copy
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import sparse
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from skdistreg._fit._training import _replay, _trainer
from skdistreg._fit._training._trainer import Trainer
from tests.estimators.cases import NETWORKS, forecast, kind, linear, small, tiered


class Caught(Exception):
    pass


def twin_trainers(monkeypatch, name):
    """Return two equal trainers of a default estimator with a small trunk."""

    def catch(network, *arguments):
        raise Caught(*(Trainer(copy.deepcopy(network), *arguments[:-1]) for _ in "ab"))

    monkeypatch.setattr("skdistreg._fit._training._workers.train", catch)
    model = kind(name)(hidden_layer_sizes=(8,), batch_size=16, device="cpu")
    with pytest.raises(Caught) as caught:
        model.set_params(random_state=0).fit(*linear(57))
    return caught.value.args


@pytest.mark.skipif(
    not hasattr(torch._dynamo.config, "trace_autograd_ops"),
    reason="This torch cannot trace autograd.grad.",
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from inside torch
@pytest.mark.parametrize("name", list(map(tiered, NETWORKS)))
def test_a_step_compiles_once_and_trains_as_it_does_eagerly(monkeypatch, name):
    eager, compiled = twin_trainers(monkeypatch, name)
    for trainer in eager, compiled:
        trainer.epoch()  # which shows what noise a step needs
    torch.compiler.reset()
    backend = CompileCounterWithBackend("aot_eager")
    compiled.step = torch.compile(compiled.step, fullgraph=True, backend=backend)
    with torch._dynamo.config.patch(trace_autograd_ops=True):
        # The weights may differ in directions without a gradient, the losses may not.
        for _ in range(2):
            assert_close(compiled.epoch(), eager.epoch())
    assert backend.frame_count == 1


class Graph(TorchDispatchMode):
    """A CUDA graph for the CPU, which repeats operations on the very same tensors.

    As on a GPU, recording changes nothing and may read no value.
    """

    def __init__(self, log):
        super().__init__()
        self.log, self.calls, self.overwritten = log, [], []

    def capture_begin(self, capture_error_mode):
        self.__enter__()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten._local_scalar_dense.default or self.log.refuses:
            raise RuntimeError("operation not permitted when stream is capturing")
        specs, kwargs = function._schema.arguments, kwargs or {}
        given = dict(zip([spec.name for spec in specs], args, strict=False)) | kwargs
        for spec in specs:
            if spec.alias_info and spec.alias_info.is_write:
                self.overwritten.append((given[spec.name], given[spec.name].clone()))
        result = function(*args, **kwargs)
        if not function.is_view and torch.Tag.inplace_view not in function.tags:
            self.calls.append((function, args, kwargs, tree_leaves(result)))
        return result

    @torch.no_grad()
    def capture_end(self):
        self.__exit__(None, None, None)
        self.log.recordings += 1
        for tensor, values in reversed(self.overwritten):
            tensor.copy_(values)

    @torch.no_grad()
    def replay(self):
        self.log.replays += 1
        for function, args, kwargs, outputs in self.calls:
            results = tree_leaves(function(*args, **kwargs))
            for output, result in zip(outputs, results, strict=True):
                if torch.is_tensor(output) and output.data_ptr() != result.data_ptr():
                    output.copy_(result)


def pretend_to_record(monkeypatch, refuses=False):
    log = SimpleNamespace(recordings=0, replays=0, refuses=refuses)
    stream = SimpleNamespace(wait_stream=lambda other: None)
    monkeypatch.setattr(_trainer, "can_record", lambda device: True)
    monkeypatch.setattr(_replay, "_side_stream", lambda device, thread: stream)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: Graph(log))
    return log


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        *[(name, {}) for name in NETWORKS],
        ("MDN", {"bayesian": True, "dropout": 0.1, "integer_target": True}),
    ],
    ids=str,
)
def test_a_recorded_step_trains_as_an_eager_one(monkeypatch, name, params, n_outputs):
    X, y = linear(60)
    Y = np.abs(np.c_[y, X[:, 0]] * 3).round()[:, :n_outputs]
    params = params | {"solver": "soap", "batch_size": 16, "max_iter": 3}
    model = small(name, target_bounds=(0, None), device="cpu", **params)
    monkeypatch.setattr("skdistreg.losses._crps._NUMPY_DEVICE", None)  # as on a GPU
    expected = forecast(model.fit(X, Y), X[:5]), model.loss_curve_
    log = pretend_to_record(monkeypatch)
    np.testing.assert_equal(
        (forecast(model.fit(X, Y), X[:5]), model.loss_curve_), expected
    )
    assert log.recordings == 1
    assert log.replays >= 7


@pytest.mark.parametrize("refuses", [False, True])
def test_a_step_is_recorded_again_when_a_member_stops(monkeypatch, refuses):
    X, y = linear(200, noise=0.5)
    y += 4 * X[:, 0] * X[:, 1]  # which the members take some epochs to learn
    params = {"n_members": 5, "n_iter_no_change": 2, "max_iter": 40, "batch_size": 16}
    model = small("WeightedCRPS", device="cpu", **params)
    expected = model.fit(X, y).predict(X)
    log = pretend_to_record(monkeypatch, refuses)
    np.testing.assert_equal(model.fit(X, y).predict(X), expected)
    assert log.recordings > 1
    assert (log.replays == 0) == refuses


def test_what_varies_from_step_to_step_stays_eager(monkeypatch):
    (X, y), log = linear(60), pretend_to_record(monkeypatch)
    small("MDN", device="cpu").fit(sparse.csr_array(X), y)
    small("MDN", device="cpu", backbone=torch.nn.Linear(3, 4)).fit(X, y)
    small("DENSE", device="cpu", solver="lbfgs").fit(X, y)
    assert not log.recordings


@pytest.fixture
def graphs(monkeypatch, device):
    """Return the number of replays of each real CUDA graph that was recorded."""
    if not device.startswith("cuda"):
        pytest.skip("This needs --device cuda.")
    replays = []

    class Counted(torch.cuda.CUDAGraph):
        def capture_begin(self, **options):
            self.number = len(replays)
            replays.append(0)
            super().capture_begin(**options)

        def replay(self):
            replays[self.number] += 1
            super().replay()

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Counted)
    return replays


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_gpu_replays_what_it_would_do_eagerly(
    monkeypatch, graphs, device, name, n_outputs
):
    X, y = linear(200)
    Y = np.c_[y + 4 * X[:, 0] * X[:, 1], X[:, 0] ** 2 + y][:, :n_outputs]
    model = small(name, device=device, solver="soap", batch_size=16, max_iter=4)
    replayed = model.fit(X, Y).loss_curve_
    assert graphs
    assert all(graphs)
    monkeypatch.setattr(_trainer, "can_record", lambda device: False)
    np.testing.assert_allclose(model.fit(X, Y).loss_curve_, replayed, rtol=1e-4)


def test_threads_record_on_one_gpu_at_once(graphs, device):
    X, y = linear(200)
    y += 4 * X[:, 0] * X[:, 1]

    def fit(_):
        model = small("WeightedCRPS", device=device, batch_size=16, max_iter=10)
        return model.fit(X, y).predict(X)

    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(fit, range(12)))
    assert len(graphs) >= 12
    assert all(graphs)
    np.testing.assert_allclose(together, [fit(None)] * 12, atol=1e-4)
