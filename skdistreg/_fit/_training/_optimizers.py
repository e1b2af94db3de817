"""Optimisers that update every member's weights with a few operations.

All weights live in one (members, size) tensor, of which the network's parameters are
views. Clipping, averaging and keeping a member's best weights are then one operation
each, however many layers there are.

The steps of Adam and SOAP do the same operations on the same memory every time, so that
a GPU can record one and replay it. Whatever depends on the number of steps taken comes
in as a tensor, or happens between the steps.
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
        self.gradient, self.update, self.first, self.second, self.decay = (
            torch.zeros_like(weights.values) for _ in range(5)
        )
        for view in weights.views(self.decay):
            view.fill_(weight_decay if _is_matrix(view) else 0.0)
        # As tensors, constants need not be converted in every step.
        self.max_norm, self.offset, self.epsilon = weights.values.new_tensor(
            [_MAX_GRADIENT_NORM, 1e-15, 1e-18]
        )

    def state(self) -> list[Tensor]:
        """Return the tensors to keep, and later refill, in order to carry on."""
        return [self.first, self.second]

    def correction(self, count: int) -> float:
        """Return the factor that undoes the moments' bias in step ``count``, from 1."""
        return float((1 - self.betas[1] ** count) ** 0.5 / (1 - self.betas[0] ** count))

    def step(self, closure: Closure, rate: Tensor, correction: Tensor) -> Tensor:
        """Take a step, and return the losses before it."""
        losses, gradient, values = closure(), self.gradient, self.weights.values
        self.weights.differentiate(losses, gradient)
        norm = torch.linalg.vector_norm(gradient, dim=1, keepdim=True)
        gradient.mul_(self.max_norm / norm.clamp_min_(_MAX_GRADIENT_NORM))
        self._find_direction()
        self.update.mul_(correction).addcmul_(values, self.decay)
        values.addcmul_(self.update, rate, value=-1)
        return losses.detach()

    def after_step(self, count: int) -> None:
        """Do the work that is due after only some of the steps."""

    def _find_direction(self) -> None:
        """Write the direction of the step to ``update``."""
        self.update.copy_(self.gradient)
        self._normalise()

    def _normalise(self) -> None:
        """Replace the gradient in ``update`` by its running mean over its size."""
        # The offset keeps the moments of idle weights off denormal numbers, which
        # are many times slower.
        update = self.update.add_(self.offset)
        self.first.lerp_(update, 1 - self.betas[0])
        torch.addcmul(self.epsilon, update, update, out=update)
        self.second.lerp_(update, 1 - self.betas[1])
        torch.rsqrt(self.second, out=update).mul_(self.first)


class Soap(Adam):
    """Adam in the eigenbases of each matrix's gradient covariances.

    This is SOAP (Vyas et al., 2024). It follows narrow valleys that Adam crosses,
    which matters most where the target has little noise.
    """

    betas = (0.9, 0.99)

    def __init__(self, weights: FlatWeights, weight_decay: float) -> None:
        super().__init__(weights, weight_decay)
        flat = self.update, self.gradient, self.first, self.second
        self.matrices = [
            _Rotated(*views)
            for views in zip(*map(weights.views, flat), strict=True)
            if _is_matrix(views[0])
        ]
        self.sides = [side for matrix in self.matrices for side in matrix.sides]

    def state(self) -> list[Tensor]:
        sides = [tensor for s in self.sides for tensor in (s.covariance, s.basis)]
        return super().state() + sides

    def after_step(self, count: int) -> None:
        if count < 12 or count % _STATISTICS_EVERY == 0:
            for side in self.sides:
                side.observe()
        if count in (3, 6, 12) or count % _BASIS_EVERY == 0:
            for side in self.sides:
                side.refresh()

    def _normalise(self) -> None:
        for matrix in self.matrices:
            matrix.rotate(*matrix.into_bases)
        super()._normalise()
        for matrix in self.matrices:
            matrix.rotate(*matrix.out_of_bases)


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
        image = image.gather(2, order.expand_as(image))
        basis = cholesky_qr(image) if image.is_cuda else torch.linalg.qr(image).Q
        change = basis.mT @ self.basis
        self.basis.copy_(basis)
        self.first.copy_(change @ self.first)
        self.second.copy_(change.square() @ self.second)


def cholesky_qr(matrices: Tensor) -> Tensor:
    """Return the Q of a stack of matrices, which a GPU's own QR takes one at a time."""
    q = matrices.double()
    identity = torch.eye(q.shape[-1], dtype=q.dtype, device=q.device)
    for shift in 1e-12, 1e-15:  # the second round mends the first's rounding
        q = q / torch.linalg.vector_norm(q, dim=1, keepdim=True)
        root = torch.linalg.cholesky_ex(q.mT @ q + shift * identity, upper=True).L
        q = torch.linalg.solve_triangular(root, q, upper=True, left=False)
    return q.to(matrices.dtype)


class _Rotated:
    """A stack of matrices whose moments are kept in the bases of its two sides."""

    def __init__(self, update: Tensor, *views: Tensor) -> None:
        self.update = update
        _, rows, columns = update.shape
        left = _Side(*views) if rows <= _MAX_ROTATED else None
        right = _Side(*(v.mT for v in views)) if columns <= _MAX_ROTATED else None
        self.sides = [side for side in (left, right) if side]
        self.into_bases = (
            left.basis.mT if left else None,
            right.basis if right else None,
        )
        self.out_of_bases = tuple(b if b is None else b.mT for b in self.into_bases)

    def rotate(self, left: Tensor | None, right: Tensor | None) -> None:
        """Multiply the update by matrices on its two sides."""
        update = self.update if left is None else torch.bmm(left, self.update)
        self.update.copy_(update if right is None else torch.bmm(update, right))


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

    def correction(self, count: int) -> float:
        return 1.0

    def after_step(self, count: int) -> None:
        pass

    def step(self, closure: Closure, rate: Tensor, correction: Tensor) -> Tensor:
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
