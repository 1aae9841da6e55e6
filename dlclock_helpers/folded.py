"""A faster way to compute a one-layer HookedTransformer's logits at "=", for training.

Only the "=" position is read, and its query is the same for every input. So attention scores and
values depend on one token each, and are tables with a row per token. The matrices that follow
(W_O·W_in, W_O·W_U, W_out·W_U) are multiplied into those tables before they meet the batch. A pair
then costs a weighted sum of table rows and one matrix product, in place of three full positions.
"""

from typing import Any

import torch
import torch.nn.functional as F


class Lookup:
    """Weighted sums of table rows: out[n] = Σ_j weights[n, j] · table[rows[n, j]].

    The rows never change, so they are sorted once. The table's gradient is then a second lookup,
    which is several times faster than `embedding_bag`'s own, and deterministic on CUDA.
    """

    def __init__(self, rows: torch.Tensor, table_length: int) -> None:
        self.rows = rows
        in_order, self.order = rows.flatten().sort(stable=True)
        self.users = self.order // rows.shape[1]
        self.starts = torch.searchsorted(in_order, torch.arange(table_length, device=rows.device))

    def __call__(self, table: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return _TableGradient.apply(_bag(self.rows, table.detach(), weights), table, weights, self)


class _TableGradient(torch.autograd.Function):
    """Passes a lookup's result through, and supplies the gradient of its table."""

    @staticmethod
    def forward(
        ctx: Any, out: torch.Tensor, table: torch.Tensor, weights: torch.Tensor, lookup: Lookup
    ) -> torch.Tensor:
        ctx.lookup, ctx.weights = lookup, weights.detach()
        ctx.mark_dirty(out)  # so that the caller may go on to change it in place
        return out

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None, None]:
        (grad,), lookup = grads, ctx.lookup
        weights = ctx.weights.flatten().index_select(0, lookup.order)
        return grad, _bag(lookup.users, grad.contiguous(), weights, lookup.starts), None, None


def _bag(
    rows: torch.Tensor,
    table: torch.Tensor,
    weights: torch.Tensor,
    starts: torch.Tensor | None = None,
) -> torch.Tensor:
    return F.embedding_bag(rows, table, starts, mode="sum", per_sample_weights=weights)


def matmul(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    """x @ w. On a CPU a 1×1 convolution reaches oneDNN, twice as fast as MKL on AMD processors.

    The dilation changes nothing in a 1×1 kernel; without it torch skips oneDNN on a single thread.
    """
    if x.device.type != "cpu":
        return x @ w
    image = x[None, None].permute(0, 3, 1, 2)
    return F.conv2d(image, w.T[:, :, None, None], dilation=2).permute(0, 2, 3, 1).flatten(0, 2)


class FoldedForward:
    """Calling this gives `model(tokens)[:, -1]`, for a one-layer model whose biases are zero."""

    def __init__(self, model: Any, tokens: torch.Tensor, attention_rate: float = 1.0) -> None:
        self.model, self.attention_rate = model, attention_rate
        p, heads = model.cfg.d_vocab_out, model.cfg.n_heads
        # A slot is a token at a position: p for a, then p for b, then "=".
        slots = tokens + torch.tensor([0, p, p], device=tokens.device)
        self.scores = Lookup(slots.T.reshape(-1, 1), 2 * p + 1)
        # A pair sums a row per head for a and for b, and the table's last row, for "=".
        by_head = slots[:, :2, None] + 2 * p * torch.arange(heads, device=tokens.device)
        last = torch.full_like(slots[:, :1], 2 * p * heads)
        self.values = Lookup(torch.cat([by_head.flatten(1), last], 1), 2 * p * heads + 1)
        self.ones = torch.ones(3 * len(tokens), 1, dtype=model.W_E.dtype, device=tokens.device)

    def __call__(self) -> torch.Tensor:
        model = self.model
        attn, mlp, p = model.blocks[0].attn, model.blocks[0].mlp, model.cfg.d_vocab_out
        W_U = F.pad(model.W_U, (0, -p % 16))  # rows of whole SIMD vectors are several times faster
        numbers, W_pos = model.W_E[:-1], model.W_pos
        equals = model.W_E[-1] + W_pos[2]
        x = torch.cat([numbers + W_pos[0], numbers + W_pos[1], equals[None]])  # [slot, d_model]

        query = equals @ attn.W_Q / model.cfg.attn_scale  # [head, d_head]
        scores = x @ (attn.W_K * query[:, None]).sum(-1).T  # [slot, head]
        pattern = self.scores(scores, self.ones).view(3, -1, len(query)).softmax(0)
        if self.attention_rate < 1:
            pattern = self.attention_rate * pattern + (1 - self.attention_rate) / 3
        weights = torch.cat([pattern[0], pattern[1], self.ones[: pattern.shape[1]]], 1)

        # A pattern sums to 1, so each head gives the value of "=" plus a's and b's differences.
        values = x @ attn.W_V  # [head, slot, d_head]
        differences, own = values[:, :-1] - values[:, -1:], values[:, -1].flatten()
        base = equals + own @ attn.W_O.flatten(0, 1)

        def residual_times(w: torch.Tensor) -> torch.Tensor:
            table = (differences @ (attn.W_O @ w)).flatten(0, 1)
            return self.values(torch.cat([table, base[None] @ w]), weights)

        neurons = residual_times(mlp.W_in).relu_()
        return residual_times(W_U).add_(matmul(neurons, mlp.W_out @ W_U))[:, :p]
