"""The loop, with least squares as its objective."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from torch.testing import assert_close

from skdistreg._fit._training import Data, MemberRandom, Settings, Split, train
from skdistreg._table import Folds
from skdistreg.nn import MemberLinear
from tests.nn.test_layers import seeded

SETTINGS = Settings(
    solver="adam",
    learning_rate=0.05,
    weight_decay=0.0,
    batch_size=16,
    n_epochs=40,
    check_every=1,
    patience=None,
    warmup_steps=5,
    cosine=True,
    average_steps=3.0,
)


class Squares:
    def __init__(self):
        self.batches = []

    def __call__(self, network, batch, random):
        self.batches.append(batch)
        return ((network(batch.x) - batch.y)[..., 0] ** 2 * batch.weight).mean(1)


def hold_out(data, n_members, n_held_out, seed):
    rows = Folds.draw(len(data.weight), None, seed).of_members(n_members, n_held_out)
    return Split(data, rows[0], data, rows[1])


def table(n=60, d=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)).astype(np.float32)
    y = X[:, :1] + rng.normal(size=(n, 1)).astype(np.float32)
    return Data(X, y, rng.uniform(0.1, 3, n))


@pytest.fixture
def run(device):
    def run(split, objective=None, network=None, resume=None, **changes):
        n_members, d = len(split.train), split.data.features.shape[1]
        network = network or MemberLinear(n_members, d, 1, generator=seeded())
        settings, seeds = replace(SETTINGS, **changes), range(n_members)
        given = objective or Squares(), split, settings, seeds, torch.device(device)
        history = train(network, *given, resume)
        return network.cpu(), history

    return run


def errors(network, data):
    x = torch.tensor(data.features).expand(len(network.weight), -1, -1)
    return (network(x).detach().numpy() - data.targets)[..., 0] ** 2


def test_it_finds_the_weighted_least_squares(run):
    data = table()
    network, _ = run(hold_out(data, 2, 0, 0), n_epochs=100)
    root = np.sqrt(data.weight)[:, None]
    design = np.column_stack([data.features, np.ones(60)])
    best = np.linalg.lstsq(root * design, root * data.targets)[0]
    assert_allclose(network.weight.detach(), [best[:3]] * 2, atol=0.02)


def test_members_hold_out_different_rows():
    split = hold_out(table(), 5, 12, seed=0)
    assert sorted(split.held_out.ravel()) == list(range(60))
    for rows in np.hstack([split.train, split.held_out]):
        assert sorted(rows) == list(range(60))


def test_an_epoch_visits_each_training_row_in_a_new_order_and_in_equal_batches(run):
    data, objective = replace(table(), targets=np.arange(60.0)[:, None]), Squares()
    split = hold_out(data, 2, 10, 0)
    unchecked = replace(split, held_out=split.held_out[:, :0])
    run(unchecked, objective, n_epochs=2, is_recordable=False)  # a replay calls no loss
    assert {batch.y.shape[1] for batch in objective.batches} == {13}
    seen = torch.cat([batch.y[..., 0] for batch in objective.batches], 1).cpu().numpy()
    for epoch in (seen[:, :52], seen[:, 52:]):
        assert_array_equal(np.sort(epoch[:, :50]), np.sort(split.train))
        assert_array_equal(epoch[:, 50:], epoch[:, :2])
    assert not np.array_equal(seen[:, :52], seen[:, 52:])


def test_the_best_weights_come_back_when_patience_ends(run):
    data, other = table(30, 25), table(1100, 25, seed=1)  # validated in chunks
    rows = [np.tile(np.arange(n), (3, 1)) for n in (30, 1100)]
    split = Split(data, rows[0], other, rows[1])
    network, history = run(split, patience=6, n_epochs=200)
    curve = np.array(history.validation_loss)
    assert history.epochs[-1] == curve.argmin(0).max() + 1 + 6 < 200
    final = np.average(errors(network, other), axis=1, weights=other.weight)
    assert_allclose(final, curve.min(0), rtol=1e-5)


class Scripted(Squares):
    """Losses that do not depend on the weights; the held-out one is least at `best`."""

    def __init__(self, training_loss, best):
        self.training_loss, self.best, self.epoch = training_loss, best, 0

    def __call__(self, network, batch, random):
        if network.training:
            return 0 * network(batch.x).sum((1, 2)) + self.training_loss
        self.epoch += 1
        return batch.weight.mean(1) * (1 + abs(self.epoch - self.best))


@pytest.mark.parametrize(
    ("training_loss", "best", "last"),
    [(0.5, 2, 2 + 4), (0.5, 14, 14 + 7), (0.5, 24, 24 + 10), (1.5, 2, 2 + 10)],
)
def test_only_a_member_that_overfits_loses_patience_early(
    run, training_loss, best, last
):
    objective, split = Scripted(training_loss, best), hold_out(table(20), 1, 5, 0)
    _, history = run(split, objective, patience=10, least_patience=4)
    assert history.epochs[-1] == last


@pytest.mark.parametrize("solver", ["adam", "soap"])
def test_a_member_trains_on_as_it_would_alone_when_others_stop(run, device, solver):
    class Noisy(Squares):
        def __call__(self, network, batch, random):
            y = batch.y + 0.1 * random.normal(*batch.y.shape[1:])
            return super().__call__(network, batch._replace(y=y), random)

    split = hold_out(table(), 3, 10, 0)
    start = MemberLinear(3, 3, 1, generator=seeded())
    together, history = run(split, Noisy(), deepcopy(start), patience=3, solver=solver)
    stops = np.argmin(history.validation_loss, axis=0) + 3
    assert len(set(stops)) > 1
    for member, stop in enumerate(stops):
        alone = MemberLinear(1, 3, 1)
        alone.load_state_dict({k: v[[member]] for k, v in start.state_dict().items()})
        settings = replace(SETTINGS, patience=3, solver=solver)
        given = Noisy(), split.members([member]), settings, [member]
        own = train(alone, *given, torch.device(device))
        assert_close(alone.weight[0].cpu(), together.weight[member], atol=1e-3, rtol=0)
        curve = np.array(history.loss)[:, member]
        assert_allclose(curve[: stop + 1], np.ravel(own.loss), rtol=1e-3)
        assert (curve[stop:] == curve[-1]).all()


def test_held_out_rows_of_tiny_weight_still_validate(run):
    split = hold_out(table(), 2, 10, 0)
    split.data.weight[split.held_out[0]] *= 1e-80
    assert np.isfinite(run(split, n_epochs=2)[1].validation_loss).all()


def test_sparse_rows_train_like_dense_ones(run):
    data = table()
    packed = replace(data, features=sparse.csr_array(data.features))
    dense, other = (run(hold_out(d, 2, 9, 0), n_epochs=3)[0] for d in (data, packed))
    assert_close(dense.state_dict(), other.state_dict())


@pytest.mark.parametrize("solver", ["adam", "soap"])
def test_resuming_is_like_never_stopping(run, solver):
    split = hold_out(table(), 2, 0, 0)
    steady = {"solver": solver, "batch_size": 60, "cosine": False}
    whole, _ = run(split, n_epochs=40, **steady)
    network, history = run(split, n_epochs=15, **steady)
    network, _ = run(split, None, network, history.resume, n_epochs=25, **steady)
    assert_close(network.state_dict(), whole.state_dict())


def test_divergence_is_an_error(run):
    with pytest.raises(ValueError, match=r"diverged.*learning_rate"):
        run(hold_out(table(), 2, 0, 0), learning_rate=1e30)


def test_a_members_random_numbers_are_its_own(device):
    both, one = (MemberRandom(seeds, torch.device(device)) for seeds in ([3, 4], [4]))
    rows = torch.arange(50, device=device)
    assert_close(both.normal(5, 7)[1:], one.normal(5, 7))
    assert_close(both.uniform(9)[1:], one.uniform(9))
    assert_close(both.shuffle(rows.expand(2, -1))[1:], one.shuffle(rows[None]))
    assert not torch.equal(*both.normal(5))
