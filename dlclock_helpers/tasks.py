"""The operations, their tokens, and the split into training and test pairs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from .groups import powers

# An operation takes a, b and the modulus. It returns the answer, or None to leave the pair out.
Operation = Callable[[int, int, int], int | None]

OPERATIONS: dict[str, Operation] = {
    "multiplication": lambda a, b, p: a * b % p if a and b else None,
    "addition": lambda a, b, p: (a + b) % p,
    "division": lambda a, b, p: a * pow(b, -1, p) % p if a and b else None,
    "power": lambda a, b, p: pow(a, b, p) if a and b else None,
    "unit_multiplication": lambda a, b, n: a * b % n if math.gcd(a * b, n) == 1 else None,
}
NEEDS_PRIME = ("multiplication", "division", "power")
HAS_CLOCK = ("multiplication", "division", "addition")


class Split(NamedTuple):
    """Tokens are [n, 3] rows of (a, b, p), where token p is "=". Labels are the [n] answers."""

    train_tokens: torch.Tensor
    train_labels: torch.Tensor
    test_tokens: torch.Tensor
    test_labels: torch.Tensor


def all_pairs(p: int) -> torch.Tensor:
    """The [p·p, 3] tokens of every pair of residues, zero included, with a varying slowest."""
    return torch.cartesian_prod(torch.arange(p), torch.arange(p), torch.tensor([p]))


def make_split(operation: Operation, p: int, train_fraction: float, seed: int) -> Split:
    """Shuffle the pairs on which the operation is defined, and cut them in two, as in the paper."""
    answers = []
    for a in range(p):
        for b in range(p):
            c = operation(a, b, p)
            if c is not None and not (isinstance(c, int | np.integer) and 0 <= c < p):
                raise ValueError(
                    f"The operation gave {c!r} for a = {a}, b = {b}. It must return an integer in "
                    f"0..{p - 1}, or None to leave the pair out."
                )
            answers.append(-1 if c is None else int(c))
    labels = torch.tensor(answers)
    tokens, labels = all_pairs(p)[labels >= 0], labels[labels >= 0]
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(seed))
    cut = int(train_fraction * len(labels))
    if not 0 < cut < len(labels):
        raise ValueError(
            f"A training fraction of {train_fraction} of {len(labels)} pairs leaves the training "
            "set or the test set empty."
        )
    train, test = order[:cut], order[cut:]
    return Split(tokens[train], labels[train], tokens[test], labels[test])


def clock_order(task: str, p: int) -> NDArray[np.int64]:
    """The residues in their order round the task's clock: 0, 1, 2, … or g⁰, g¹, g², ….

    Index a table by this, and the same code analyses addition and multiplication.
    """
    if task not in HAS_CLOCK:
        raise ValueError(f"The task {task!r} has no clock that a, b and the answer all lie on.")
    return np.arange(p) if task == "addition" else powers(p)
