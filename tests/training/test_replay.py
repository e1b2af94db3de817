"""A training step is one graph, which stays the same from step to step."""

import copy

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

from skdistreg._fit._training._trainer import Trainer
from tests.estimators.cases import NETWORKS, kind, linear, tiered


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
