"""The update: AdamW and Muon, for a whole stack at once.

A stack keeps each run's weights end to end, as one [run, size] tensor, and its gradient likewise.
An update is then a few operations on that tensor, in which each run has settings of its own.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw as torch_adamw

from ..config import Config
from ..record import Run, Tensors
from .kernels import alone_on_cpu
from .replay import Replay

EPSILON = 1e-8
MUON_MOMENTUM = 0.95


class Layout:
    """Where each of a model's trained weights lies in a row of a stack."""

    def __init__(self, model: nn.Module) -> None:
        self.shapes = {name: w.shape for name, w in model.named_parameters() if "W_" in name}
        self.sizes = [math.prod(shape) for shape in self.shapes.values()]

    def pack(self, weights: Mapping[str, Tensor]) -> Tensor:
        """One run's row."""
        return torch.cat([weights[name].detach().flatten() for name in self.shapes])

    def unpack(self, rows: Tensor) -> Tensors:
        """Views, by name, of one row or of a whole stack."""
        parts = zip(self.shapes.items(), rows.split(self.sizes, -1), strict=True)
        return {name: part.unflatten(-1, shape) for (name, shape), part in parts}


class AdamWAndMuon:
    """torch's AdamW, and Muon on the blocks if the configurations give it a rate."""

    def __init__(
        self, runs: Sequence[Run], steps: Sequence[int], weights: Tensor, gradient: Tensor
    ) -> None:
        def column(setting: Callable[[Config], float]) -> Tensor:
            return weights.new_tensor([[setting(run.config)] for run in runs])

        self.layout, self.weights, self.gradient = Layout(runs[0].model), weights, gradient
        self.replay = Replay(weights.device)
        self.config = runs[0].config  # for what all the runs share, and for a lone run
        self.steps = weights.new_tensor(steps)[:, None]
        self.schedule = column(lambda c: 1)  # this epoch's share of the full learning rate
        self.lr, self.decay = column(lambda c: c.lr), column(lambda c: c.lr * c.weight_decay)
        self.betas = weights.new_tensor([run.config.betas for run in runs])
        self.forget_1 = column(lambda c: 1 - c.betas[0])
        self.forget_2 = column(lambda c: 1 - c.betas[1])
        self.muon_lr = column(lambda c: c.muon_lr)
        self.muon_decay = column(lambda c: c.muon_lr * c.muon_weight_decay)

        names = self.layout.shapes
        self.by_muon = [name for name in names if self.config.muon_lr and "blocks." in name]
        self.mean, self.square = torch.zeros_like(weights), torch.zeros_like(weights)
        for i, run in enumerate(runs):
            if run.optimizer_state:
                for key, moment in self.state_of(i).items():
                    moment.copy_(run.optimizer_state[key])

    def step(self, schedule: Tensor, backward: Callable[[], Tensor]) -> None:
        """Find the gradient and follow it, at this share [run, 1] of the full learning rate."""
        backward()
        self.schedule.copy_(schedule)
        self.replay("update", self._update)

    def _update(self) -> None:
        self.steps += 1
        tensors = (self.weights, self.gradient, self.mean, self.square)
        adamw = self._fused_adamw if alone_on_cpu(self.weights) else self._adamw
        if not self.by_muon:
            adamw(*tensors)
            return
        named = [self.layout.unpack(tensor) for tensor in tensors]
        for name in self.layout.shapes:
            weight, gradient, mean, square = (views[name] for views in named)
            if name in self.by_muon:
                self._muon(name, weight, gradient, mean)
            else:
                adamw(*(x.flatten(1) for x in (weight, gradient, mean, square)))

    def _adamw(self, weight: Tensor, gradient: Tensor, mean: Tensor, square: Tensor) -> None:
        mean.lerp_(gradient, self.forget_1)
        square.lerp_(gradient.square(), self.forget_2)
        bias_1, bias_2 = (1 - self.betas**self.steps).split(1, 1)
        spread = (square / bias_2).sqrt_().add_(EPSILON)
        weight *= 1 - self.schedule * self.decay
        weight.addcmul_(mean / spread, self.schedule * self.lr / bias_1, value=-1)

    def _fused_adamw(self, *tensors: Tensor) -> None:
        """The same in torch's one pass over the weights, which has one setting for them all."""
        weight, gradient, mean, square = ([x] for x in tensors)
        torch_adamw(
            weight,
            gradient,
            mean,
            square,
            max_exp_avg_sqs=[],
            state_steps=[self.steps.squeeze() - 1],  # it counts this step itself
            lr=(self.schedule * self.lr).squeeze(),
            beta1=self.config.betas[0],
            beta2=self.config.betas[1],
            weight_decay=self.config.weight_decay,
            eps=EPSILON,
            fused=True,
            amsgrad=False,
            maximize=False,
        )

    def _muon(self, name: str, weight: Tensor, gradient: Tensor, momentum: Tensor) -> None:
        """Muon (Jordan et al. 2024): momentum, with each matrix's update made nearly orthogonal.

        Unlike torch's, it takes a layer's heads as one matrix, stays in float32, and does not
        rescale by shape.
        """
        momentum.lerp_(gradient, 1 - MUON_MOMENTUM)
        update = gradient.lerp(momentum, MUON_MOMENTUM)
        if name.endswith(("W_Q", "W_K", "W_V")):  # put d_model last, as it is in W_O
            update = orthogonalise(update.mT.flatten(1, 2)).reshape(update.mT.shape).mT
        else:
            update = orthogonalise(update.flatten(1, -2))
        weight = weight.flatten(1)
        weight *= 1 - self.schedule * self.muon_decay
        weight.addcmul_(update.flatten(1), self.schedule * self.muon_lr, value=-1)

    def state_of(self, i: int) -> Tensors:
        """Views of one run's moments, by "weight name:quantity"."""
        means, squares = self.layout.unpack(self.mean[i]), self.layout.unpack(self.square[i])
        state = {}
        for name in means:
            if name in self.by_muon:
                state[f"{name}:momentum"] = means[name]
            else:
                state[f"{name}:exp_avg"], state[f"{name}:exp_avg_sq"] = means[name], squares[name]
        return state

    def copy_state(self) -> Any:
        """What `restore` needs to come back to this moment."""
        return [tensor.clone() for tensor in (self.mean, self.square, self.steps)]

    def restore(self, state: Any) -> None:
        for tensor, value in zip((self.mean, self.square, self.steps), state, strict=True):
            tensor.copy_(value)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Keep the singular vectors, and push the singular values towards 1 by Newton–Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
