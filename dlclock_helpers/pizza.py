"""Clock or Pizza? The three metrics of Zhong et al. (2023), in the clock's own coordinates.

A model here is a table of embeddings, [n, d], and a differentiable function from pairs of its rows,
[batch, 2, d], to logits, [batch, n]. Rows and logits are both in clock order, so the answer for the
rows α and β is α + β mod n. `on_the_clock` puts a HookedTransformer in that form.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from .config import QUICK, Config
from .fourier import Array, as_array, frequency_norms, keep_frequencies
from .metrics import key_frequencies
from .model import BATCH
from .record import Run
from .tasks import clock_order

Forward = Callable[[torch.Tensor], torch.Tensor]


def on_the_clock(model: Any, task: str = "multiplication") -> tuple[torch.Tensor, Forward]:
    """A HookedTransformer's embeddings, and the rest of it as a function, both in clock order."""
    if task not in ("multiplication", "addition"):
        raise ValueError(f"The metrics need a task that adds on a clock; {task!r} does not.")
    p = model.cfg.d_vocab_out
    order, W_E = clock_order(task, p), model.W_E.detach()

    def forward(pairs: torch.Tensor) -> torch.Tensor:
        embedded = torch.cat([pairs, W_E[p].expand(len(pairs), 1, -1)], 1)
        tokens = torch.full((len(pairs), 3), p, device=W_E.device)
        hooks = [("hook_embed", lambda value, hook: embedded)]
        return model.run_with_hooks(tokens, fwd_hooks=hooks)[:, -1, order]

    return W_E[order], forward


@torch.no_grad()
def logit_grid(table: torch.Tensor, forward: Forward) -> Array:
    """Every logit, at index [α, β, γ]."""
    n = len(table)
    pairs = torch.cartesian_prod(torch.arange(n), torch.arange(n))
    logits = torch.cat([forward(table[batch]) for batch in pairs.split(BATCH)])
    return as_array(logits.unflatten(0, (n, n)))


def right_logits(logits: Any) -> Array:
    """The right answer's logit at index [α, d], where d = α − β, from logits [α, β, γ]."""
    x = as_array(logits)
    n = len(x)
    if x.shape != (n, n, n):
        raise ValueError(f"Expected logits [α, β, γ] with three equal axes; got shape {x.shape}.")
    alpha, d = np.indices((n, n))
    return x[alpha, (alpha - d) % n, (2 * alpha - d) % n]


def distance_irrelevance(logits: Any) -> float:
    """The right logit's standard deviation at fixed α − β, on average, over its overall one.

    It is 0 if α − β decides the right logit, and 1 if α − β says nothing about it. If the right
    logit is constant up to float32 rounding, as in an exact Clock, it is 0/0 and the result is NaN.
    """
    right = right_logits(logits).astype(np.float64)
    if right.std() <= 1e-6 * np.abs(right).max():
        return math.nan
    return float(right.std(0).mean() / right.std())


@torch.enable_grad()
def gradient_symmetricity(table: torch.Tensor, forward: Forward, triples: Any = None) -> float:
    """The mean cosine between the gradients of logit γ with respect to α's row and to β's.

    `triples` are rows of (α, β, γ). Zhong et al. draw 100; the default is a fixed draw of 1,000.
    A triple with a zero gradient has no angle and is left out. If all are, the result is NaN.
    """
    if triples is None:
        triples = np.random.default_rng(0).integers(len(table), size=(1000, 3))
    triples = torch.as_tensor(triples)
    pairs = table.detach()[triples[:, :2]].requires_grad_()
    chosen = forward(pairs)[torch.arange(len(triples)), triples[:, 2]]
    by_a, by_b = torch.autograd.grad(chosen.sum(), pairs)[0].double().unbind(1)
    return ((by_a * by_b).sum(1) / (by_a.norm(dim=1) * by_b.norm(dim=1))).nanmean().item()


def circularity(table: Any) -> float:
    """The share of a principal component's energy at its best frequency, over the first four.

    Zhong et al. call 99.5% circular. Two circles of nearly equal size mix in the components, and
    score low however round each is. A table of rank under four uses the components that it has.
    """
    x = as_array(table).astype(np.float64)
    if x.ndim != 2 or not np.ptp(x, axis=0).any():
        raise ValueError(f"Expected a table [n, d] whose rows differ; got shape {x.shape}.")
    components, sizes, _ = np.linalg.svd(x - x.mean(0), full_matrices=False)
    first = components.T[sizes > 1e-6 * sizes[0]][:4]
    return float(np.mean([frequency_norms(unit).max() ** 2 for unit in first]))


def wave_amplitudes(logits: Any) -> Array:
    """How much of cos(ω(α + β − γ)) the logits hold at each d = α − β, at index [k − 1, d].

    A Clock's amplitude is the same at every d. A Pizza's is proportional to |cos(ωd/2)|.
    """
    x = as_array(logits)
    n = len(right_logits(x))
    alpha, d, miss = np.ogrid[:n, :n, :n]
    by_miss = x[alpha, (alpha - d) % n, (2 * alpha - d - miss) % n].mean(0, dtype=np.float64)
    amplitudes = 2 / n * np.fft.rfft(by_miss).real.T[1:]
    if n % 2 == 0:  # the top frequency is its own negative
        amplitudes[-1] /= 2
    return amplitudes


def isolate(table: torch.Tensor, frequencies: Iterable[int]) -> torch.Tensor:
    """The table with only its mean and these circles."""
    return torch.as_tensor(keep_frequencies(table, frequencies)).to(table)


def dip(table: torch.Tensor, forward: Forward, k: int) -> float:
    """With circle k alone in the table, how far its wave fades at opposite points of the circle.

    The amplitude is fitted by u + v·|cos(ωd/2)|, and the dip is v / (u + v): 0 for a Clock and 1
    for a Pizza. This puts one number on Zhong et al.'s circle isolation.
    """
    amplitudes = wave_amplitudes(logit_grid(isolate(table, [k]), forward))[k - 1]
    n = len(table)
    v, u = np.polyfit(np.abs(np.cos(np.pi * k * np.arange(n) / n)), amplitudes, 1)
    return float(v / (u + v))


def strongest_circle(logits: Any) -> int:
    """The frequency with the largest wave in the logits. k = n/2 is two points, and no circle."""
    amplitudes = wave_amplitudes(logits)
    return int(amplitudes[: (amplitudes.shape[1] - 1) // 2].mean(1).argmax() + 1)


def pizza_metrics(table: torch.Tensor, forward: Forward) -> dict[str, float]:
    """Zhong et al.'s three metrics and the strongest circle's dip, by name."""
    logits = logit_grid(table, forward)
    return {
        "gradient_symmetricity": gradient_symmetricity(table, forward),
        "distance_irrelevance": distance_irrelevance(logits),
        "circularity": circularity(table),
        "dip": dip(table, forward, strongest_circle(logits)),
    }


def measure_pizza(run: Run) -> dict[str, Any]:
    """For `sweep`: the metrics, and the key frequencies as text."""
    table, forward = on_the_clock(run.model, run.config.task)
    keys = key_frequencies(frequency_norms(table))
    return pizza_metrics(table, forward) | {"keys_5x": " ".join(map(str, keys))}


def pizza_config(width: int, attention_rate: float, seed: int, **changes: Any) -> Config:
    """The phase diagram's recipe: `QUICK` at p = 59, with 60% of the pairs and weight decay 1.

    With constant attention `QUICK` itself often stalls short of 99%. The seed also draws the split.
    """
    config = replace(QUICK, p=59, train_fraction=0.6, weight_decay=1, seed=seed, split_seed=seed)
    config = replace(config, d_model=width, d_head=width // 4, d_mlp=4 * width)
    return replace(config, attention_rate=attention_rate, **changes)
