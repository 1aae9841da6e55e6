"""Reading fixed rows of a table, with gradients that are lookups too.

Each has a leading run axis, gives the same bits every time, and reads nothing back from a GPU.
"""

import warnings
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# The first sparse matrix brings warnings: that they are beta, and that torch does not check them.
with warnings.catch_warnings(action="ignore"):
    torch.sparse_csr_tensor([0, 1], [0], [1.0], device="cpu")


class Lookup:
    """For each of n users, its rows [run, n, terms] of any table [run, table_length, width].

    The rows are sorted once. A table's gradient is then a second lookup, which is several times
    faster than `embedding_bag`'s own, and deterministic on CUDA.
    """

    def __init__(self, rows: Tensor, table_length: int) -> None:
        self.runs, self.n, terms = rows.shape
        arange = partial(torch.arange, dtype=rows.dtype, device=rows.device)
        self.rows = (rows + table_length * arange(self.runs)[:, None, None]).flatten()
        self.user_bounds = arange(0, len(self.rows) + 1, terms)
        in_order, order = self.rows.sort(stable=True)
        self.order = order.to(rows.dtype)
        self.users = self.order // terms
        row_starts = torch.searchsorted(in_order, arange(self.runs * table_length))
        self.row_starts = row_starts.to(rows.dtype)

    def __call__(self, table: Tensor) -> Tensor:
        """[run, n, width]: each user's row, where each has only one."""
        return _Sums.apply(self, table, None)

    def sums(self, table: Tensor, weights: Tensor) -> Tensor:
        """[run, n, width]: each user's rows, added up with its weights [run, n, terms]."""
        return _Sums.apply(self, table, weights.contiguous())

    def dots(self, table: Tensor, vectors: Tensor) -> Tensor:
        """[run, n, terms]: each user's rows, dotted with its vector [run, n, width]."""
        return _Dots.apply(self, table, vectors)

    def _sums(self, table: Tensor, weights: Tensor | None) -> Tensor:
        if weights is None:
            sums = _flat(table).index_select(0, self.rows)
        else:
            sums = _bags(_flat(table), self.rows, self.user_bounds[:-1], weights.detach().flatten())
        return sums.view(self.runs, self.n, -1).detach()  # so that it may be changed in place

    def _dots(self, table: Tensor, vectors: Tensor) -> Tensor:
        """The entries of vectors @ table.T at the places that a sparse matrix [user, row] marks."""
        table, vectors = _flat(table), _flat(vectors)
        places = (self.user_bounds, self.rows, table.new_zeros(len(self.rows)))
        dots = torch.sparse_csr_tensor(*places, (len(vectors), len(table)), check_invariants=False)
        torch.sparse.sampled_addmm(dots, vectors, table.T, out=dots)
        return dots.values().view(self.runs, self.n, -1)

    def _spread(self, vectors: Tensor, weights: Tensor | None) -> Tensor:
        """`_sums` in reverse: for each row of the table, its users' vectors, added up."""
        if weights is not None:
            weights = weights.detach().flatten().index_select(0, self.order)
        table = _bags(_flat(vectors), self.users, self.row_starts, weights)
        return table.unflatten(0, (self.runs, -1))


class _Sums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, lookup: Lookup, table: Tensor, weights: Tensor | None) -> Tensor:
        ctx.lookup = lookup
        ctx.save_for_backward(table, weights)
        return lookup._sums(table, weights)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[None, Tensor, Tensor | None]:
        grad, (table, weights), lookup = grads[0].contiguous(), ctx.saved_tensors, ctx.lookup
        of_weights = None if weights is None else lookup._dots(table, grad)
        return None, lookup._spread(grad, weights), of_weights


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, lookup: Lookup, table: Tensor, vectors: Tensor) -> Tensor:
        ctx.lookup = lookup
        ctx.save_for_backward(table, vectors)
        return lookup._dots(table, vectors)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[None, Tensor, Tensor]:
        grad, (table, vectors), lookup = grads[0].contiguous(), ctx.saved_tensors, ctx.lookup
        return None, lookup._spread(vectors, grad), lookup._sums(table, grad)


def _bags(table: Tensor, rows: Tensor, starts: Tensor, weights: Tensor | None) -> Tensor:
    return F.embedding_bag(rows, table, starts, mode="sum", per_sample_weights=weights)


def _flat(x: Tensor) -> Tensor:
    return x.detach().flatten(0, 1).contiguous()
