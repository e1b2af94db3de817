"""Properties that the CRPS, its sorted form and the energy score share."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from skdistreg.losses import _crps, crps, crps_sorted, energy_score
from tests.losses import definitions
from tests.losses.definitions import assert_all_close, evaluate

TOLERANCE = {torch.float32: 2e-5, torch.float64: 1e-11}


@st.composite
def forecasts(draw, outputs=()):
    """Samples, targets and weights: with ties, hits, zero weights and offsets."""
    batch = tuple(draw(st.lists(st.integers(1, 3), max_size=3)))
    m = draw(st.sampled_from([2, 3, 8, 33]))
    dtype = draw(st.sampled_from(list(TOLERANCE)))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**31)))
    samples = torch.randn((*batch, m, *outputs), generator=generator, dtype=dtype)
    y = torch.randn((*batch, *outputs), generator=generator, dtype=dtype)
    weights = 2 * torch.rand((*batch, m), generator=generator, dtype=dtype)
    if draw(st.booleans()):
        samples, y = samples.round(), y.round()
    if draw(st.booleans()):
        y = samples.select(len(batch), 0).clone()
    if draw(st.booleans()):
        weights = weights * (weights > 1)
    offset = draw(st.sampled_from([0, -1e3, 1e6]))
    return samples + offset, y + offset, weights


def both(loss, definition, inputs, device, **options):
    ours = evaluate(loss, [tensor.to(device) for tensor in inputs], **options)
    return ours, evaluate(definition, [t.double() for t in inputs], **options)


def assert_crps_matches(ours, truth, samples):
    # The loss has a kink at tied draws, where only their total gradient is defined.
    tied = (samples[..., :, None] == samples[..., None, :]).double()
    for results in (ours, truth):
        results[1] = (tied * results[1][..., None, :]).sum(-1)
    assert_all_close(ours, truth, TOLERANCE[samples.dtype])


@pytest.mark.parametrize("numpy_device", ["cpu", None], ids=["numpy", "torch"])
@pytest.mark.parametrize("n_inputs", [2, 3], ids=["plain", "weighted"])
@given(inputs=forecasts(), fair=st.booleans())
def test_crps_matches_definition(inputs, fair, n_inputs, numpy_device, device):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_crps, "_NUMPY_DEVICE", numpy_device)
        results = both(crps, definitions.crps, inputs[:n_inputs], device, fair=fair)
    assert_crps_matches(*results, inputs[0])


@given(inputs=forecasts())
def test_crps_sorted_matches_definition(inputs, device):
    samples, y, weights = inputs
    inputs = samples.sort().values, y, weights / weights.shape[-1]
    results = both(crps_sorted, definitions.crps_sorted, inputs, device)
    assert_crps_matches(*results, inputs[0])


@pytest.mark.parametrize("n_inputs", [2, 3], ids=["plain", "weighted"])
@given(
    inputs=st.sampled_from([1, 2, 17]).flatmap(lambda k: forecasts((k,))),
    fair=st.booleans(),
)
def test_energy_score_matches_definition(inputs, fair, n_inputs, device):
    results = both(
        energy_score, definitions.kernel_score, inputs[:n_inputs], device, fair=fair
    )
    assert_all_close(*results, 1e-4 if inputs[0].dtype == torch.float32 else 1e-8)


def random(*shapes, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return [torch.rand(shape, generator=generator, dtype=dtype) for shape in shapes]


CASES = pytest.mark.parametrize(
    ("loss", "definition", "shapes"),
    [
        (crps, definitions.crps, [(2, 3, 4, 6), (2, 3, 1)]),
        (crps, definitions.crps, [(2, 9, 6), (9,), (6,)]),
        (crps_sorted, definitions.crps_sorted, [(2, 1, 7), (2, 9), (2, 9, 7)]),
        (energy_score, definitions.kernel_score, [(2, 5, 4, 3), (5, 3)]),
        (energy_score, definitions.kernel_score, [(2, 70, 2), (2, 2), (70,)]),
    ],
)


def case_inputs(loss, shapes):
    inputs = random(*shapes)
    if loss is crps_sorted:
        inputs[0] = inputs[0].sort().values
    return inputs


@CASES
@pytest.mark.parametrize("chunk", [1, 30, 100])
def test_broadcast_inputs_in_chunks(loss, definition, shapes, chunk, monkeypatch):
    monkeypatch.setattr("skdistreg.losses._rows._CPU_CHUNK", chunk)
    assert_all_close(*both(loss, definition, case_inputs(loss, shapes), "cpu"), 1e-9)


@CASES
def test_each_gradient_alone_and_repeatedly(loss, definition, shapes):
    for index in range(len(shapes)):
        inputs = case_inputs(loss, shapes)
        leaf = inputs[index].requires_grad_()
        expected = torch.autograd.grad(definition(*inputs).sum(), leaf)
        total = 3 * loss(*inputs).sum()
        torch.testing.assert_close(total, 3 * definition(*inputs).sum())
        for _ in range(2):
            (grad,) = torch.autograd.grad(total, leaf, retain_graph=True)
            assert_all_close([grad / 3], expected, 1e-9)


@CASES
def test_no_value_is_read_by_the_host(loss, definition, shapes):
    inputs = [torch.empty(s, device="meta", requires_grad=True) for s in shapes]
    value = loss(*inputs)
    assert value.shape == definition(*random(*shapes)).shape
    grads = torch.autograd.grad(value.sum(), inputs)
    assert [grad.shape for grad in grads] == shapes


@CASES
def test_half_precision_is_scored_in_float32(loss, definition, shapes):
    inputs = [tensor.bfloat16() for tensor in case_inputs(loss, shapes)]
    with torch.autocast("cpu"):
        value = loss(*inputs)
    torch.testing.assert_close(value, definition(*(t.float() for t in inputs)))


@pytest.mark.parametrize("bad", [math.nan, -math.nan, math.inf])
def test_a_bad_row_shows_and_harms_no_other(bad):
    samples, y, weights = random((2, 40), (2,), (2, 40), dtype=torch.float32)
    expected = definitions.crps(samples, y, weights)
    samples[0, 5] = bad
    assert not crps(samples, y)[0].isfinite()
    for value in (
        crps(samples, y, weights),
        energy_score(samples[..., None], y[..., None], weights),
    ):
        assert not value[0].isfinite()
        torch.testing.assert_close(value[1], expected[1])


def test_strided_and_empty_batches():
    samples, y, weights = random((9, 4), (4,), (9, 4), dtype=torch.float32)
    results = both(crps, definitions.crps, (samples.T, y, weights.T), "cpu")
    assert_all_close(*results, 1e-5)
    assert crps(torch.ones(0, 3), torch.ones(0)).shape == (0,)
    assert energy_score(torch.ones(0, 3, 2), torch.ones(0, 2)).shape == (0,)


def test_energy_score_resolves_tight_modes_in_float32():
    samples, y = random((4, 20, 3), (4, 3), dtype=torch.float32)
    samples[:, :10] += 1000
    results = both(energy_score, definitions.kernel_score, (samples, y), "cpu")
    assert_all_close(*results, 1e-4)


@pytest.mark.parametrize("weighted", [False, True])
def test_only_the_fair_form_is_unbiased_for_a_gaussian(weighted):
    n, y = 100_000, 0.7
    x = torch.randn(n, 3, generator=torch.Generator().manual_seed(0)).double()
    weights = None
    if weighted:  # draws of N(0, 1.5²), weighted to N(0, 1)
        x, weights = 1.5 * x, 1.5 * torch.exp((1 - 1.5**2) * x**2 / 2)
    density = math.exp(-(y**2) / 2) / math.sqrt(2 * math.pi)
    truth = y * math.erf(y / math.sqrt(2)) + 2 * density - 1 / math.sqrt(math.pi)
    fair = crps(x, torch.tensor(y), weights)
    plug_in = crps(x, torch.tensor(y), weights, fair=False)
    margin = 4 * fair.std().item() / math.sqrt(n)
    assert fair.mean().item() == pytest.approx(truth, abs=margin)
    bias = 1 / (3 * math.sqrt(math.pi))
    assert plug_in.mean().item() == pytest.approx(truth + bias, abs=margin)


@pytest.mark.parametrize(
    ("loss", "shapes", "message"),
    [
        (crps, [(4, 3), (3,)], r"samples \(\.\.\., m\).*got samples \(4, 3\)"),
        (crps, [(4, 3), (4, 1)], r"y \(4, 1\)"),
        (crps, [(4, 3), (4,), (4, 2)], r"weights \(4, 2\)"),
        (crps, [(), ()], "Expected shapes"),
        (crps, [(4, 0), (4,)], "empty"),
        (crps, [(4, 1), (4,)], "at least 2 draws"),
        (crps_sorted, [(5,), (4,), (4, 3)], r"support \(5,\)"),
        (energy_score, [(4, 3, 2), (4, 1)], r"y \(\.\.\., k\)"),
        (energy_score, [(4, 1, 2), (4, 2)], "at least 2 draws"),
    ],
)
def test_bad_shapes(loss, shapes, message):
    with pytest.raises(ValueError, match=message):
        loss(*random(*shapes))


@pytest.mark.parametrize("other", [[1.0], None])
def test_only_tensors_are_accepted(other):
    with pytest.raises(ValueError, match="y must be a torch tensor"):
        crps(torch.ones(1, 3), other)
    with pytest.raises(ValueError, match="weights must be a torch tensor"):
        crps_sorted(torch.ones(1, 3), torch.ones(1), other)


def test_fair_is_true_or_false():
    with pytest.raises(ValueError, match="fair must be True or False"):
        energy_score(*random((4, 3, 2), (4, 2)), fair=2)
