"""Adam in the eigenbasis of each weight matrix's gradients (SOAP; Vyas et al., 2024).

On networks this small it needs far fewer steps than AdamW, which is what lets a CPU train them in minutes. It is not a
`torch.optim.Optimizer`, because making one imports the compiler, at a cost of seconds in every stage.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

MOMENTUM, SQUARES_DECAY, COVARIANCE_DECAY = 0.9, 0.98, 0.9
COVARIANCE_EVERY, BASIS_EVERY = 4, 50
EARLY_BASIS_STEPS = (1, 4, 10, 20)
COSTLY, COSTLY_BASIS_EVERY = 4e8, 200
"""Past this many matrices times their side cubed, as in a transformer, finding bases would take most of the time."""
MAX_BASIS = 640
"""A longer side is left unrotated, since rotating costs its square."""


class Soap:
    def __init__(self, parameters: Iterable[nn.Parameter], weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for parameter in parameters:
            by_shape[parameter.shape].append(parameter)
        self.stacks = [_Stack(same) for same in by_shape.values()]
        self.weight_decay, self.steps = weight_decay, 0

    def state(self) -> list[dict[str, Tensor]]:
        return [{name: value for name, value in vars(stack).items() if torch.is_tensor(value)} for stack in self.stacks]

    def resume(self, state: list[dict[str, Tensor]], steps: int) -> None:
        self.steps = steps
        for stack, tensors in zip(self.stacks, state, strict=True):
            vars(stack).update({name: value.to(stack.momentum.device) for name, value in tensors.items()})

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Update every parameter, and clear its gradient."""
        self.steps += 1
        unbias = (1 - SQUARES_DECAY**self.steps) ** 0.5 / (1 - MOMENTUM**self.steps)
        for stack in self.stacks:
            for parameter, direction in zip(stack.parameters, stack.directions(self.steps), strict=True):
                parameter.mul_(1 - learning_rate * self.weight_decay).sub_(direction.mul_(learning_rate * unbias))
                parameter.grad = None


class _Stack:
    """Parameters of one shape, treated as one batch of (inputs, outputs) matrices."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        self.parameters = parameters
        self.convolution = parameters[0].dim() == 4
        self.momentum = torch.zeros_like(self._matrices([parameter.data for parameter in parameters]))
        self.squares = torch.zeros_like(self.momentum)
        count, inputs, _ = self.momentum.shape
        self.rotates = 1 < inputs <= MAX_BASIS
        self.basis_every = COSTLY_BASIS_EVERY if count * inputs**3 > COSTLY else BASIS_EVERY
        if self.rotates:
            self.basis = torch.eye(inputs, device=self.momentum.device).repeat(count, 1, 1)
            self.covariance = torch.zeros_like(self.basis)

    def directions(self, step: int) -> Tensor:
        gradient = self._matrices([parameter.grad for parameter in self.parameters])  # type: ignore[misc]
        if self.rotates:
            self._follow(gradient, step)
            gradient = self.basis.mT @ gradient
        self.momentum.lerp_(gradient, 1 - MOMENTUM)
        self.squares.mul_(SQUARES_DECAY).addcmul_(gradient, gradient, value=1 - SQUARES_DECAY)
        direction = self.momentum / self.squares.sqrt().add_(1e-10)
        if self.rotates:
            direction = self.basis @ direction
        return (direction.mT if self.convolution else direction).reshape(-1, *self.parameters[0].shape)

    def _matrices(self, tensors: list[Tensor]) -> Tensor:
        stacked = torch.stack(tensors)
        return (
            stacked.flatten(2).mT if self.convolution else stacked.reshape(-1, *torch.atleast_2d(tensors[0]).shape[-2:])
        )

    def _follow(self, gradient: Tensor, step: int) -> None:
        if step % COVARIANCE_EVERY == 0 or step < EARLY_BASIS_STEPS[-1]:
            self.covariance.baddbmm_(gradient, gradient.mT, beta=COVARIANCE_DECAY)
        if step % self.basis_every == 0 or step in EARLY_BASIS_STEPS:
            # On the CPU: MPS has no eigensolver, and CUDA's is slower at this size.
            covariance = self.covariance.cpu()
            size = covariance.diagonal(dim1=1, dim2=2).mean(1)[:, None, None]
            scaled = (covariance / size).nan_to_num(0, 0, 0) + 1e-5 * torch.eye(covariance.shape[1])
            basis = torch.linalg.eigh(scaled.double())[1].to(self.basis)
            self.momentum, self.basis = basis.mT @ self.basis @ self.momentum, basis
