"""Runs that share a step: their weights and pairs with a leading run axis, on one device."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..config import Config
from ..interventions import exact_loss
from ..record import Run, Tensors
from .forward import Forward
from .kernels import alone_on_cpu
from .optimizers import AdamWAndMuon, Layout
from .readers_optimizer import MakeOptimizer, ReadersOptimizer
from .replay import Replay

SCORES = ("train_loss", "test_loss", "train_accuracy", "test_accuracy", "weight_norm")


class Stack:
    """Unfinished runs of one shape, each at its own epoch."""

    def __init__(
        self,
        runs: Sequence[Run],
        epochs: Sequence[int],
        device: torch.device,
        optimizer: MakeOptimizer | None = None,
    ) -> None:
        self.configs, self.epochs = [run.config for run in runs], np.array(epochs)
        self.layout, self.replay = Layout(runs[0].model), Replay(device)
        self.weights = torch.stack([self.layout.pack(run.model.state_dict()) for run in runs])
        self.weights = self.weights.to(device)
        self.gradient = torch.zeros_like(self.weights)
        self.loss = self.weights.new_zeros(())
        self.scores = self.weights.new_zeros(len(SCORES), len(runs))

        rates = [config.attention_rate for config in self.configs]
        attention_rates = self.weights.new_tensor(rates) if min(rates) < 1 else None
        self.pairs_from = partial(Pairs, self.configs[0], attention_rates)
        train = [_examples(r.train_tokens, r.train_labels, r.config.pair_order) for r in runs]
        test = [_examples(r.test_tokens, r.test_labels) for r in runs]
        self.train, self.test = (self.pairs_from(*_padded(x, device)) for x in (train, test))
        self.batches = min(self.configs[0].batches, len(train[0]))
        self.batch_rows: dict[int, Tensor] = {}  # a buffer for each size of mini-batch

        self.optimizer: AdamWAndMuon | ReadersOptimizer
        if optimizer is None:
            steps = [epoch * self.batches for epoch in epochs]
            self.optimizer = AdamWAndMuon(runs, steps, self.weights, self.gradient)
        else:
            self.optimizer = ReadersOptimizer(optimizer, runs[0], self.weights, self.gradient)
        self.mark()
        # Freeing one block of nearly 32 MB teaches glibc's malloc to keep that much between steps.
        # Otherwise it returns each step's buffers to the system, and a step takes 50% longer.
        torch.empty(31 << 20, dtype=torch.uint8)

    def schedules(self, count: int) -> Tensor:
        """[count, run, 1]: each run's share of its full learning rate, in the coming epochs."""
        shares = [
            [config.learning_rate(epoch + i) / config.lr for i in range(count)]
            for config, epoch in zip(self.configs, self.epochs.tolist(), strict=True)
        ]
        return self.weights.new_tensor(shares).T[..., None]

    def train_epoch(self, schedule: Tensor) -> None:
        """One step on all the training pairs, or one on each of this epoch's mini-batches."""
        if self.batches == 1:
            self.optimizer.step(schedule, self._backward_on_all)
        else:
            for rows in self._shuffled().tensor_split(self.batches, 1):
                self.optimizer.step(schedule, partial(self._backward_on_batch, rows))
        self.epochs = self.epochs + 1

    def score(self) -> list[dict[str, float]]:
        """For each run, its `SCORES`."""
        self.replay("score", self._score)
        scores = self.scores.cpu().double()
        scores[2:4] /= torch.stack([self.train.counts, self.test.counts]).cpu()
        return [dict(zip(SCORES, column, strict=True)) for column in scores.T.tolist()]

    def weights_of(self, i: int) -> Tensors:
        """Views of one run's trained weights, by name."""
        return self.layout.unpack(self.weights[i])

    def mark(self) -> None:
        """Keep a copy of this moment between steps."""
        self.marked = (self.epochs, self.weights.clone(), self.optimizer.copy_state())

    def rewind(self) -> None:
        """Go back to the last `mark`, since an interruption may have left a step half done."""
        self.epochs, weights, state = self.marked
        self.weights.copy_(weights)
        self.optimizer.restore(state)

    def _shuffled(self) -> Tensor:
        """[run, n]: an order that depends on the seed and epoch alone, so resuming is exact."""
        orders = [
            np.random.default_rng([config.seed, epoch]).permutation(self.train.examples.shape[1])
            for config, epoch in zip(self.configs, self.epochs, strict=True)
        ]
        return torch.from_numpy(np.stack(orders)).to(self.weights.device)

    def _backward_on_all(self) -> Tensor:
        self.replay("all pairs", lambda: self._backward(self.train))
        return self.loss

    def _backward_on_batch(self, rows: Tensor) -> Tensor:
        size = rows.shape[1]
        buffer = self.batch_rows.setdefault(size, torch.empty_like(rows)).copy_(rows)

        def work() -> None:
            examples = self.train.examples.gather(1, buffer[..., None].expand(-1, -1, 3))
            self._backward(self.pairs_from(examples, torch.ones_like(buffer)))

        self.replay(f"a batch of {size}", work)
        return self.loss

    @torch.enable_grad()
    def _backward(self, pairs: "Pairs") -> None:
        """Put each run's gradient of its own mean loss in `gradient`."""
        weights = {k: w.requires_grad_() for k, w in self.layout.unpack(self.weights).items()}
        loss_of = exact_loss if self.configs[0].loss == "exact" else _torch_loss
        self.loss.zero_()
        for i, (forward, labels, shares) in enumerate(pairs.pieces):
            logits = forward(weights)
            if logits.is_cpu:  # gradients this small move nothing, and slow many CPUs severely
                logits.register_hook(partial(F.hardshrink, lambd=1e-24))
            losses = loss_of(logits, labels)
            self.loss += (losses.detach() * shares).sum()
            parts = [x.flatten(1) for x in torch.autograd.grad(losses, [*weights.values()], shares)]
            if i == 0:
                torch.cat(parts, 1, out=self.gradient)
            else:
                self.gradient += torch.cat(parts, 1)

    def _score(self) -> None:
        self.scores.zero_()
        weights = self.layout.unpack(self.weights)
        for i, pairs in enumerate([self.train, self.test]):
            for forward, labels, shares in pairs.pieces:
                logits = forward(weights)
                self.scores[i] += (exact_loss(logits, labels) * shares).sum(1)
                self.scores[2 + i] += ((logits.max(2).indices == labels) & (shares > 0)).sum(1)
        self.scores[4] = self.weights.square().sum(1).sqrt()


class Pairs:
    """Examples [run, n, 3] of (a, b, label), in pieces that bound the memory of a pass.

    `real` [run, n] is 0 for those that only pad a run with fewer pairs than the others.
    """

    def __init__(
        self, config: Config, attention_rates: Tensor | None, examples: Tensor, real: Tensor
    ) -> None:
        self.examples, self.counts = examples, real.sum(1)
        shares = real / self.counts[:, None]
        fold = alone_on_cpu(examples)
        if fold:  # pairs with the same a read the same rows of a table, which then stay in cache
            order = examples[0, :, 0].argsort(stable=True)
            examples, shares = examples[:, order], shares[:, order]
        count = math.ceil(real.shape[1] / _piece_size(config, examples.device))
        self.pieces = [
            (
                Forward(config, x[..., :2], attention_rates, fold),
                x[..., 2].contiguous(),
                share,
            )
            for x, share in zip(examples.chunk(count, 1), shares.chunk(count, 1), strict=True)
        ]


def plan_stacks(
    configs: Sequence[Config], device: torch.device, memory: float = math.inf
) -> list[list[int]]:
    """The configurations' indices, in groups that can share a step, gain by it, and fit."""
    alike = defaultdict(list)
    for i, c in enumerate(configs):
        model = (c.p, c.n_layers, c.n_heads, c.d_head, c.d_model, c.d_mlp, c.activation)
        mini_batches = (c.batches, c.task, c.train_fraction) if c.batches > 1 else None
        alike[model, mini_batches, c.loss, c.muon_lr > 0].append(i)
    stacks = []
    for indices in alike.values():
        indices.sort(key=lambda i: (configs[i].epochs, configs[i].train_fraction))
        size = min(_most_runs(configs[i], device, memory) for i in indices)
        stacks += [
            part.tolist() for part in np.array_split(indices, math.ceil(len(indices) / size))
        ]
    return stacks


def _most_runs(config: Config, device: torch.device, memory: float) -> int:
    """A GPU gains until its memory or its arithmetic is in full use. A CPU is busy with one run."""
    if device.type != "cuda":
        return 1
    c = config
    pairs = min(c.p**2, _piece_size(c, device))
    width = (2 * c.n_layers - 1) * (c.d_mlp + 4 * c.n_heads * c.d_head + c.d_model) + 2 * c.p
    weights = 2 * c.d_model * (c.p + c.n_layers * (2 * c.n_heads * c.d_head + c.d_mlp))
    needed = 4 * (4 * pairs * width + 16 * weights) + 128 * c.p**2  # bytes, generously
    return max(1, int(min(memory / needed, 2**20 / c.p**2, 128)))


def _piece_size(config: Config, device: torch.device) -> int:
    """The most pairs of one run in one pass."""
    if device.type == "cuda":
        return 65_536
    return 8192 if config.n_layers == 1 else 4096


def _torch_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none").view_as(labels)


def _examples(tokens: Tensor, labels: Tensor, order: int = 0) -> Tensor:
    """[n, 3] rows of (a, b, label), shuffled if `order` is above 0."""
    examples = torch.column_stack([tokens[:, :2], labels])
    return examples[np.random.default_rng(order).permutation(len(labels))] if order else examples


def _padded(examples: list[Tensor], device: torch.device) -> tuple[Tensor, Tensor]:
    """Each run's examples, repeated up to the length of the longest; and which are real."""
    index = torch.arange(max(map(len, examples)))
    padded = torch.stack([rows[index % len(rows)] for rows in examples])
    real = torch.stack([index < len(rows) for rows in examples])
    return padded.to(device), real.to(device)
