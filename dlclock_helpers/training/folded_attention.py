"""Attention for one run on a CPU: each matrix is folded into the side that has the fewest rows.

forward.py says what the rows of the stream are.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..config import Config
from ..record import Tensors
from .kernels import matmul
from .lookups import Lookup


class FoldedAttention:
    """There are 2(p + 1) slots here: each token at a's position, and then each at b's. Slot p is
    unused, and the last stands for "=". A slot is the sum of two *parts*, its token's and its
    position's, so a matrix need only multiply the p + 3 parts.

    Each row attends to three *sources*: the rows of its a, its b and its "=". An earlier position
    repeats itself to make up the three, and the repeats are masked.
    """

    def __init__(self, config: Config, pairs: Tensor, rates: Tensor | None) -> None:
        self.config, self.rate, self.n = config, rates, pairs.shape[1]
        self.scale = config.d_head**-0.5
        p, n, heads, (a, b) = config.p, self.n, config.n_heads, pairs.squeeze(0).T
        a_rows, b_rows, equals_rows = torch.arange(p + 2 * n).split([p, n, n])
        sources_of = [(a_rows, a_rows, a_rows), (a, b_rows, b_rows), (a, b_rows, equals_rows)]
        seen = torch.cat([torch.stack(rows) for rows in sources_of], 1)  # [source, row]
        self.mask = torch.zeros_like(seen, dtype=torch.float32)
        self.mask[1:].masked_fill_(seen[1:] == seen[:-1], -math.inf)
        self.seen = {
            count: Lookup(seen.T[-count:].int().repeat(1, heads, 1), p + 2 * n)
            for count in {self._row_count(layer) for layer in range(1, config.n_layers)}
        }

        slot_count, head = 2 * (p + 1), torch.arange(heads)
        slot_of_row = torch.cat([a_rows, p + 1 + b, torch.full_like(b, slot_count - 1)])
        sources = slot_of_row[seen[:, -self._row_count(0) :, None]]  # [source, row, 1]
        own = sources[2]

        # Where each row's scores are in a table [head, asking slot, slot]. Only the last slots ask,
        # since a's position sees itself alone whatever its query.
        self.askers = p + 1 if config.n_layers > 1 else 1
        asker = (own - slot_count + self.askers).clamp(min=0)
        self.score_places = ((head * self.askers + asker) * slot_count + sources).int()

        # Where each row's terms are in a table [slot, each head's output and then the slot itself].
        of_a, of_b, _ = sources * (heads + 1) + head
        terms = torch.cat([of_a, of_b, own * (heads + 1) + heads], 1)
        self.terms = Lookup(terms.int()[None], slot_count * (heads + 1))
        self.ones = torch.ones_like(own, dtype=torch.float32)
        self.is_position = torch.arange(p + 3).gt(p).float()[:, None]

    def first(self, w: Tensors) -> Callable[[Tensor | None], Tensor]:
        """The stream after the first attention, as a function that multiplies it by a matrix.

        A pattern sums to 1, so a row is what it would be if it attended only to "=", plus shares of
        how the other slots differ from that one. All of these are rows of one table, and the table
        is multiplied in place of the stream.
        """
        p, heads = self.config.p, self.config.n_heads
        _, _, W_V, W_O = _weights(w, 0)
        numbers, equals = w["embed.W_E"].squeeze(0).split([p, 1])
        at_a, at_b, at_equals = w["pos_embed.W_pos"].squeeze(0).split(1)
        equals = equals + at_equals
        # A token's part plus a position's is that slot minus "=". So the last slot comes to zero.
        parts = torch.cat([numbers, equals - at_b, at_a - equals, at_b - equals])

        of_a, of_b, _ = self._first_pattern(w, _slots(parts), equals)
        weights = torch.cat([of_a, of_b, self.ones], 1)

        outputs = torch.cat([parts, equals]).expand(heads, -1, -1) @ W_V @ W_O
        outputs, of_equals = outputs.split([p + 3, 1], 1)
        own = parts + self.is_position * (equals + of_equals.sum(0))  # each slot has one position
        table = torch.cat([outputs.transpose(0, 1), own[:, None]], 1)  # [part, head + 1, d_model]

        def stream_times(matrix: Tensor | None) -> Tensor:
            product = matmul(table.flatten(0, 1)[None], matrix).view(p + 3, heads + 1, -1)
            return self.terms.sums(_slots(product).flatten(0, 1)[None], weights[None])

        return stream_times

    def later(self, w: Tensors, layer: int, stream: Tensor) -> Tensor:
        """The stream after this layer's attention: every row, or in the last layer "=" alone.

        No row is given a key or a value. W_K moves onto the query, and W_V comes after the sum.
        """
        W_Q, W_K, W_V, W_O = _weights(w, layer)
        heads, count = self.config.n_heads, self._row_count(layer)
        seen, rows = self.seen[count], _last(stream, count)
        queries = matmul(rows, W_Q.transpose(0, 1).flatten(1)[None]).view(count, heads, -1)
        queries = queries.transpose(0, 1) @ (W_K.mT * self.scale)  # [head, row, d_model]
        scores = seen.dots(stream, queries.flatten(0, 1)[None]).mT.view(3, heads, count)
        pattern = self._pattern(scores, self.mask[:, None, -count:])
        z = seen.sums(stream, pattern.flatten(1).T[None]).view_as(queries) @ W_V
        return rows + matmul(z.transpose(0, 1).flatten(1)[None], W_O.flatten(0, 1)[None])

    def _first_pattern(self, w: Tensors, differences: Tensor, equals: Tensor) -> Tensor:
        """[source, row, head], from each slot minus "=".

        That lowers all of a row's scores by the same amount, which leaves its softmax as it was.
        """
        W_Q, W_K, _, _ = _weights(w, 0)
        heads = self.config.n_heads
        askers = _last(differences[None], self.askers) + equals
        queries = askers.expand(heads, -1, -1) @ W_Q * self.scale
        table = queries @ (differences.expand(heads, -1, -1) @ W_K).mT
        scores = table.flatten().index_select(0, self.score_places.flatten())
        mask = self.mask[:, -self._row_count(0) :, None]
        return self._pattern(scores.view_as(self.score_places), mask)

    def _pattern(self, scores: Tensor, mask: Tensor) -> Tensor:
        """From scores with the sources first. Below rate 1 it is partly uniform."""
        pattern = (scores + mask).softmax(0)
        if self.rate is None:
            return pattern
        return mask.to(pattern).softmax(0).lerp(pattern, self.rate)

    def _row_count(self, layer: int) -> int:
        return self.n if layer == self.config.n_layers - 1 else self.config.p + 2 * self.n


def _weights(w: Tensors, layer: int) -> list[Tensor]:
    """W_Q, W_K, W_V and W_O, with the heads first."""
    return [w[f"blocks.{layer}.attn.W_{x}"].squeeze(0) for x in "QKVO"]


def _slots(parts: Tensor) -> Tensor:
    """Each token's part plus the first position's, and then each plus the second's."""
    tokens, positions = parts.split([len(parts) - 2, 2])
    return (tokens + positions[:, None]).flatten(0, 1)


def _last(x: Tensor, count: int) -> Tensor:
    """x[:, -count:], with a gradient that is quicker to replay."""
    return x.split([x.shape[1] - count, count], 1)[1]
