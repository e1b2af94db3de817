"""Optimisers that update every member's weights with a few operations.

All weights live in one (members, size) tensor, of which the network's parameters are
views. Clipping, averaging and keeping a member's best weights are then one operation
each, however many layers there are.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Closure = Callable[[], Tensor]  # returns each member's loss

_MAX_GRADIENT_NORM = 10.0
_MAX_ROTATED = 256  # longer sides of a matrix get Adam's diagonal scaling alone
_STATISTICS_EVERY, _BASIS_EVERY = 4, 32


class FlatWeights:
    """Rebind the trainable parameters of ``network`` to slices of ``values``."""

    def __init__(self, network: nn.Module) -> None:
        self.parameters = [p for p in network.parameters() if p.requires_grad]
        self.values = torch.cat([p.detach().flatten(1) for p in self.parameters], 1)
        views = self.views(self.values)
        for parameter, view in zip(self.parameters, views, strict=True):
            parameter.data = view

    def views(self, flat: Tensor) -> list[Tensor]:
        """Cut a tensor shaped like ``values`` into one view per parameter."""
        pieces = flat.split([p.shape[1:].numel() for p in self.parameters], dim=1)
        return [v.view(p.shape) for v, p in zip(pieces, self.parameters, strict=True)]

    def differentiate(self, losses: Tensor, out: Tensor) -> None:
        """Write the gradient of the summed losses to ``out``."""
        parts = torch.autograd.grad(
            losses.sum(), self.parameters, materialize_grads=True
        )
        torch.cat([part.flatten(1) for part in parts], 1, out=out)


class Adam:
    """AdamW with each member's gradient clipped. Only matrices decay."""

    betas = (0.9, 0.999)

    def __init__(self, weights: FlatWeights, weight_decay: float) -> None:
        self.weights = weights
        self.update, self.first, self.second, self.decay, self.scratch = (
            torch.zeros_like(weights.values) for _ in range(5)
        )
        for view in weights.views(self.decay):
            view.fill_(weight_decay if _is_matrix(view) else 0.0)

    def state(self) -> list[Tensor]:
        """Return the tensors to keep, and later refill, in order to carry on."""
        return [self.first, self.second]

    def step(self, closure: Closure, rate: float, count: int) -> Tensor:
        """Take step number ``count``, from 1, and return the losses before it."""
        losses = closure()
        self.weights.differentiate(losses, self.update)
        norm = torch.linalg.vector_norm(self.update, dim=1, keepdim=True)
        self.update.div_(norm.div_(_MAX_GRADIENT_NORM).clamp_min_(1))
        self._precondition(count)
        bias = (1 - self.betas[1] ** count) ** 0.5 / (1 - self.betas[0] ** count)
        values = self.weights.values
        values.addcmul_(values, self.decay, value=-rate)
        values.add_(self.update, alpha=-rate * bias)
        return losses.detach()

    def _precondition(self, count: int) -> None:
        """Turn the gradient in ``update`` into the direction of the step."""
        # The offset keeps the moments of idle weights off denormal numbers, which
        # are many times slower.
        gradient = self.update.add_(1e-15)
        self.first.lerp_(gradient, 1 - self.betas[0])
        self.second.lerp_(
            torch.mul(gradient, gradient, out=self.scratch), 1 - self.betas[1]
        )
        scale = torch.add(self.second, 1e-18, out=self.scratch).rsqrt_()
        torch.mul(self.first, scale, out=self.update)


class Soap(Adam):
    """Adam in the eigenbases of each matrix's gradient covariances.

    This is SOAP (Vyas et al., 2024). It follows narrow valleys that Adam crosses,
    which matters most where the target has little noise.
    """

    betas = (0.9, 0.99)

    def __init__(self, weights: FlatWeights, weight_decay: float) -> None:
        super().__init__(weights, weight_decay)
        views = map(weights.views, (self.update, self.first, self.second))
        self.matrices = [
            _Rotated(*triple)
            for triple in zip(*views, strict=True)
            if _is_matrix(triple[0])
        ]

    def state(self) -> list[Tensor]:
        sides = [side for matrix in self.matrices for side in matrix.sides]
        return super().state() + [t for s in sides for t in (s.covariance, s.basis)]

    def _precondition(self, count: int) -> None:
        sides = [side for matrix in self.matrices for side in matrix.sides]
        if count < 12 or count % _STATISTICS_EVERY == 0:
            for side in sides:
                side.observe()
        if count in (3, 6, 12) or count % _BASIS_EVERY == 0:
            for side in sides:
                side.refresh()
        for matrix in self.matrices:
            matrix.rotate(back=False)
        super()._precondition(count)
        for matrix in self.matrices:
            matrix.rotate(back=True)


class _Side:
    """The eigenbasis for the rows of a stack of matrices, and what depends on it."""

    def __init__(self, gradient: Tensor, first: Tensor, second: Tensor) -> None:
        self.gradient, self.first, self.second = gradient, first, second
        n_members, size, _ = gradient.shape
        self.identity = torch.eye(size, dtype=gradient.dtype, device=gradient.device)
        self.basis = self.identity.repeat(n_members, 1, 1)
        self.covariance = torch.zeros_like(self.basis)

    def observe(self) -> None:
        self.covariance.baddbmm_(self.gradient, self.gradient.mT, beta=0.96)

    def refresh(self) -> None:
        """Take one step of power iteration, and move the moments to the new basis."""
        level = self.covariance.diagonal(dim1=1, dim2=2).mean(1).add_(1e-30)
        steadied = self.covariance / level[:, None, None] + 1e-6 * self.identity
        image = steadied @ self.basis
        order = (image * self.basis).sum(1, keepdim=True).argsort(2, descending=True)
        basis = torch.linalg.qr(image.gather(2, order.expand_as(image))).Q
        change = basis.mT @ self.basis
        self.basis.copy_(basis)
        self.first.copy_(change @ self.first)
        self.second.copy_(change.square() @ self.second)


class _Rotated:
    """A stack of matrices whose moments are kept in the bases of its two sides."""

    def __init__(self, *views: Tensor) -> None:
        self.update = views[0]
        _, rows, columns = self.update.shape
        self.left = _Side(*views) if rows <= _MAX_ROTATED else None
        self.right = _Side(*(v.mT for v in views)) if columns <= _MAX_ROTATED else None
        self.sides = [side for side in (self.left, self.right) if side]

    def rotate(self, back: bool) -> None:
        update = self.update
        if self.left:
            update = torch.bmm(self.left.basis if back else self.left.basis.mT, update)
        if self.right:
            basis = self.right.basis
            update = torch.bmm(update, basis.mT if back else basis)
        self.update.copy_(update)


class Lbfgs:
    """L-BFGS with a line search, for a loss that is the same at every call."""

    def __init__(self, weights: FlatWeights, weight_decay: float) -> None:
        self.weights, self.weight_decay = weights, weight_decay
        self.inner = torch.optim.LBFGS(
            [weights.values],
            max_iter=1,
            max_eval=25,
            history_size=20,
            tolerance_grad=0.0,
            tolerance_change=1e-14,
            line_search_fn="strong_wolfe",
        )
        self.last: tuple[Tensor, Tensor, Tensor] | None = None

    def state(self) -> list[Tensor]:
        return []

    def step(self, closure: Closure, rate: float, count: int) -> Tensor:
        """Take one iteration; the line search, not ``rate``, sets its length."""
        values = self.weights.values

        def evaluate() -> Tensor:
            # An iteration starts where the previous line search ended.
            if self.last is None or not torch.equal(self.last[0], values):
                losses, gradient = closure(), torch.empty_like(values)
                self.weights.differentiate(losses, gradient)
                gradient.add_(values, alpha=self.weight_decay)
                penalty = self.weight_decay / 2 * values.square().sum()
                self.last = values.clone(), losses.detach().sum() + penalty, gradient
            values.grad = self.last[2].clone()
            return self.last[1]

        return torch.as_tensor(self.inner.step(evaluate)).reshape(1)


def _is_matrix(parameter: Tensor) -> bool:
    return parameter.ndim == 3 and parameter.shape[1] > 1


OPTIMIZERS: dict[str, type[Adam] | type[Lbfgs]] = {
    "adam": Adam,
    "soap": Soap,
    "lbfgs": Lbfgs,
}
