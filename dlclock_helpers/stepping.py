"""One epoch of training, as fast as the device allows: the losses, the step and the scores."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from .config import Config
from .folded import FoldedForward
from .model import BATCH
from .muon import muon_step


def exact_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Mean cross-entropy, written so that float32 does not round a loss below 1e-7 to zero."""
    right = logits.gather(1, labels[:, None])[:, 0]
    wrong = logits.scatter(1, labels[:, None], -torch.inf).logsumexp(1)
    return F.softplus(wrong - right).mean()


class Pairs:
    """A set of pairs, cut into pieces that bound memory, each with its forward pass."""

    def __init__(
        self, model: Any, config: Config, tokens: torch.Tensor, labels: torch.Tensor
    ) -> None:
        def forward(tokens: torch.Tensor) -> Callable[[], torch.Tensor]:
            if config.n_layers == 1:
                return FoldedForward(model, tokens, config.attention_rate)
            return lambda: model(tokens)[:, -1]

        self.model, self.config, self.tokens, self.labels = model, config, tokens, labels
        device = model.W_E.device
        size = 65_536 if device.type == "cuda" else 8192 if config.n_layers == 1 else BATCH
        count = -(-len(labels) // size)
        self.pieces = [
            (forward(x.to(device)), y.to(device), len(y) / len(labels))
            for x, y in zip(tokens.chunk(count), labels.chunk(count), strict=True)
        ]

    def batches(self, epoch: int) -> Iterator["Pairs"]:
        """This epoch's mini-batches: a function of the seed and epoch, so resuming is exact."""
        count = min(self.config.batches, len(self.labels))
        order = np.random.default_rng([self.config.seed, epoch]).permutation(len(self.labels))
        for rows in torch.from_numpy(order).tensor_split(count):
            yield Pairs(self.model, self.config, self.tokens[rows], self.labels[rows])

    def backward(self, loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]) -> None:
        """Add the gradient of the mean loss over all the pairs to the model's."""
        for forward, labels, share in self.pieces:
            logits = forward()
            # Gradients this small move no weight, but denormal numbers slow many CPUs severely.
            logits.register_hook(partial(F.hardshrink, lambd=1e-24))
            (loss(logits, labels) * share).backward()

    @torch.no_grad()
    def score(self) -> tuple[float, float]:
        """The loss and the accuracy."""
        loss, right = 0.0, 0
        for forward, labels, share in self.pieces:
            logits = forward()
            loss += share * exact_loss(logits, labels).item()
            right += int((logits.max(1).indices == labels).sum())
        return loss, right / len(self.labels)


class Stepper:
    """The optimiser: AdamW, and Muon on the blocks if the configuration gives it a rate."""

    def __init__(self, model: Any, config: Config, pairs: Pairs) -> None:
        self.config, self.pairs, self.device = config, pairs, model.W_E.device
        self.weights = {name: w for name, w in model.named_parameters() if w.requires_grad}
        self.lr = torch.tensor(config.lr, device=self.device)
        self.momenta = {  # Muon's, for the weights that it trains
            name: torch.zeros_like(w)
            for name, w in self.weights.items()
            if config.muon_lr and name.startswith("blocks.")
        }
        self.optimizer = torch.optim.AdamW(
            [w for name, w in self.weights.items() if name not in self.momenta],
            self.lr,
            config.betas,
            weight_decay=config.weight_decay,
            fused=True,
        )
        # Freeing one block of nearly 32 MB teaches glibc's malloc to keep that much between steps.
        # Otherwise it returns each step's buffers to the system, and a step takes 50% longer.
        torch.empty(31 << 20, dtype=torch.uint8)

    def __call__(self, epoch: int) -> None:
        """Train for the epoch of this number."""
        config, lr = self.config, self.config.learning_rate(epoch)
        self.lr.fill_(lr)
        muon_lr = config.muon_lr * lr / config.lr
        for pairs in self.pairs.batches(epoch) if config.batches > 1 else [self.pairs]:
            for weight in self.weights.values():
                weight.grad = None
            pairs.backward(exact_loss if config.loss == "exact" else F.cross_entropy)
            self.optimizer.step()
            for name, momentum in self.momenta.items():
                muon_step(name, self.weights[name], momentum, muon_lr, config.muon_weight_decay)

    def state(self) -> dict[str, torch.Tensor]:
        """A copy of the optimiser's state, by "weight name:quantity"."""
        return {
            f"{name}:{quantity}": value.clone()
            for name, weight in self.weights.items()
            for quantity, value in self.optimizer.state.get(weight, {}).items()
        } | {f"{name}:momentum": value.clone() for name, value in self.momenta.items()}

    def restore(self, state: dict[str, torch.Tensor]) -> None:
        """Continue from what `state` returned."""
        for key, value in state.items():
            name, quantity = key.split(":")
            if quantity == "momentum":
                self.momenta[name].copy_(value)
            else:
                self.optimizer.state[self.weights[name]][quantity] = value.to(
                    self.device, copy=True
                )
