import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special
from torch.utils._python_dispatch import TorchDispatchMode

from skdistreg.losses import energy_score, lcd_distance
from tests.losses.definitions import assert_all_close, evaluate

FORMS = ["exact", "tapered", "asymptotic"]
EXAMPLES = [
    ([[0]], [[1]], [1], [1], 10),
    ([[-1], [0.5], [2]], [[0], [0.5]], [0.2, 0.5, 0.3], [0.6, 0.4], 2),
    ([[0, 0], [1, 0], [0, 2]], [[0, 0], [1, 1]], [0.5, 0.25, 0.25], [0.5, 0.5], 100),
]
REFERENCE = [
    (2.8427936941, 2.8432250935, 2.8422400330),
    (0.3948537022, 0.3867791520, 0.4198307042),
    (0.7998216283, 0.7998144408, 0.7998308319),
]


def distance(*arrays, **options):
    tensors = (torch.tensor(array, dtype=torch.float64) for array in arrays)
    return lcd_distance(*tensors, **options).item()


def phi(z, b_max, form):
    reach = 4 * b_max**2
    c = reach / math.exp(np.euler_gamma)
    if form == "exact":
        return reach * np.expm1(-z / reach) - z * special.exp1(z / reach)
    if form == "tapered":
        return -z * np.log1p(c / z) - c * np.log1p(z / c)
    return z * np.log(z) - (np.log(c) + 1) * z


def double_loop(a, b, a_weights, b_weights, b_max, form):
    """Return the distance and its gradients, with φ' from a complex step."""
    points = torch.cat([a, b]).double().numpy()
    signed = torch.cat([a_weights, -b_weights]).double().numpy()
    potentials, forces = np.zeros_like(signed), np.zeros_like(points)
    for i, j in np.ndindex(len(points), len(points)):
        gap = points[i] - points[j]
        if gap.any():
            potentials[i] += signed[j] * phi(gap @ gap, b_max, form)
            slope = phi(gap @ gap + 1e-30j, b_max, form).imag / 1e-30
            forces[i] += 4 * signed[i] * signed[j] * slope * gap
    n = len(a)
    results = forces[:n], forces[n:], 2 * potentials[:n], -2 * potentials[n:]
    scale = math.pi ** (a.shape[1] / 2) / 8
    return [scale * torch.tensor(r) for r in (potentials @ signed, *results)]


@pytest.mark.parametrize(
    ("example", "row"), list(zip(EXAMPLES, REFERENCE, strict=True))
)
def test_reference_values(example, row):
    values = [distance(*example[:4], b_max=example[4], form=form) for form in FORMS]
    assert values == pytest.approx(row, abs=1e-9)


@pytest.mark.parametrize("form", FORMS)
@given(
    sizes=st.tuples(st.integers(1, 6), st.integers(1, 5), st.integers(1, 4)),
    b_max=st.sampled_from([0.2, 0.5, 1, 100]),
    dtype=st.sampled_from([torch.float32, torch.float64]),
    offset=st.sampled_from([0, 1e4]),
    ties=st.booleans(),
    seed=st.integers(0, 2**31),
)
def test_matches_double_loop(form, sizes, b_max, dtype, offset, ties, seed, device):
    rng = np.random.default_rng(seed)
    points = [rng.normal(size=(n, sizes[2])).round(0 if ties else 9) for n in sizes[:2]]
    weights = [rng.dirichlet(np.ones(n)) for n in sizes[:2]]
    arrays = points[0] + offset, points[1] + offset, *weights
    inputs = [torch.tensor(array, dtype=dtype) for array in arrays]
    leaves = [tensor.to(device, copy=True).requires_grad_() for tensor in inputs]
    value = lcd_distance(*leaves, b_max=b_max, form=form)
    ours = [t.cpu().double() for t in (value, *torch.autograd.grad(value, leaves))]
    tolerance = 1e-4 if dtype == torch.float32 else 1e-10
    assert_all_close(ours, double_loop(*inputs, b_max, form), tolerance)


@pytest.mark.parametrize("form", ["exact", "tapered"])
@pytest.mark.parametrize("b_max", [0.3, 2])
def test_matches_quadrature_of_the_definition(form, b_max):
    a, b, a_weights, b_weights, _ = EXAMPLES[1]
    atoms, signed = np.ravel(a + b), np.r_[a_weights, -np.array(b_weights)]
    c = 4 * b_max**2 / math.exp(np.euler_gamma)

    def at_width(width):
        grid = np.linspace(-1 - 8 * width, 2 + 8 * width, 6001)
        smoothed = signed @ np.exp(-((atoms[:, None] - grid) ** 2) / (2 * width**2))
        taper = -np.expm1(-c / (4 * width**2)) if form == "tapered" else 1
        return taper * np.trapezoid(smoothed**2, grid)

    end = b_max if form == "exact" else np.inf
    expected, _ = integrate.quad(at_width, 0, end, epsabs=1e-6)
    actual = distance(a, b, a_weights, b_weights, b_max=b_max, form=form)
    assert actual == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("form", FORMS)
def test_batches_default_weights_and_strips(form, monkeypatch):
    generator = torch.Generator().manual_seed(0)
    a = torch.randn(3, 50, 2, generator=generator).double()
    b = torch.randn(25, 2, generator=generator).double()

    def one_by_one(a, b, **options):
        weights = a.new_full((50,), 1 / 50), b.new_full((25,), 1 / 25)
        return torch.stack([lcd_distance(row, b, *weights, **options) for row in a])

    expected = evaluate(one_by_one, (a, b), b_max=1, form=form)
    monkeypatch.setattr("skdistreg.losses._rows._CPU_CHUNK", 1)
    assert_all_close(
        evaluate(lcd_distance, (a, b), b_max=1, form=form), expected, 1e-11
    )


def test_weights_of_the_second_set_alone():
    a, b, weights = torch.zeros(1, 1), torch.tensor([[0.0], [9.0]]), torch.eye(2)[0]
    assert abs(lcd_distance(a, b, b_weights=weights, b_max=1, form="exact")) < 1e-6


@pytest.mark.parametrize("form", FORMS)
def test_no_value_is_read_by_the_host(form):
    a = torch.empty(2, 5, 3, device="meta", requires_grad=True)
    value = lcd_distance(a, a[:, :2], b_max=1, form=form)
    assert torch.autograd.grad(value.sum(), a)[0].shape == a.shape


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.numel())
        return result


@pytest.mark.parametrize(
    "loss",
    [
        lambda x: lcd_distance(x, x[:10], b_max=1, form="tapered"),
        lambda x: energy_score(x, x[0]),
    ],
)
def test_pairs_are_never_held_at_once(loss):
    x = torch.linspace(0, 1, 4000).view(2000, 2).requires_grad_()
    saved = []
    hooks = torch.autograd.graph.saved_tensors_hooks(
        lambda tensor: saved.append(tensor.numel()) or tensor, lambda tensor: tensor
    )
    with hooks, LargestTensor() as largest:
        loss(x).backward()
    assert 0 < largest.size < 2000**2 / 20
    assert 0 < sum(saved) < 2 * x.numel()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"form": "fast"}, "form must be one of"),
        ({"b_max": 0}, "b_max"),
        ({"b_max": math.nan}, "b_max"),
        ({"b": torch.ones(3, 1)}, r"b \(3, 1\)"),
        ({"a_weights": torch.ones(3)}, r"a_weights \(3,\)"),
        ({"a": torch.ones(1, 200), "b": torch.ones(1, 200)}, "overflows"),
    ],
)
def test_bad_input(change, message):
    good = {"a": torch.ones(4, 2), "b": torch.ones(3, 2), "b_max": 1, "form": "exact"}
    with pytest.raises(ValueError, match=message):
        lcd_distance(**good | change)
