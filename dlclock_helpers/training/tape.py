"""What a CUDA graph is to a GPU, for a CPU: a list of kernels, to run again on the same tensors.

A small model's step spends a fifth of its time in Python, autograd and malloc. A tape leaves those
out, and gives the same bits. Views are made once, and see each replay's results.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten

MOST_BYTES = 64 << 20  # a tape keeps every result, and larger work gains little by it
COPIED_BYTES = 64 << 10  # a new result up to this size is copied over the old; else its views move
COMPUTE_NOTHING = (aten._unsafe_view, aten.sparse_compressed_tensor)
WITH_OUT: dict[Any, Callable[..., Tensor]] = {  # the common kernels, in forms that take `out=`
    aten.add.Tensor: torch.add,
    aten.sub.Tensor: torch.sub,
    aten.mul.Tensor: torch.mul,
    aten.div.Tensor: torch.div,
    aten.sum.dim_IntList: torch.sum,
    aten.cat.default: torch.cat,
    aten.index_select.default: torch.index_select,
    aten.bmm.default: torch.bmm,
    aten._softmax.default: aten._softmax.out,
    aten._log_softmax.default: aten._log_softmax.out,
    aten._log_softmax_backward_data.default: aten._log_softmax_backward_data.out,
    aten.hardshrink.default: aten.hardshrink.out,
    aten.stack.default: torch.stack,
    aten.zeros.default: lambda *_, out, **__: out.zero_(),
    aten.new_zeros.default: lambda *_, out, **__: out.zero_(),
    aten.clone.default: lambda x, out, memory_format=None: out.copy_(x),
}


class Tape(TorchDispatchMode):
    """Notes the kernels that run inside `with Tape() as tape`, for `tape.replay()` to repeat.

    It is not `usable` if the work was too large, or called `.item()`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.usable, self.bytes = True, 0
        self.kernels: list[Callable[[], object]] = []
        self.results: dict[int, _Result] = {}  # by address

    @torch.no_grad()
    def replay(self) -> None:
        for kernel in self.kernels:
            kernel()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = op(*args, **kwargs)
        if not self.usable or op.is_view:
            return result

        args, kwargs = self._own(args), {name: self._own(x) for name, x in kwargs.items()}
        if op.overloadpacket in COMPUTE_NOTHING:
            return result
        if op._schema.is_mutable:
            self.kernels.append(partial(op, *args, **kwargs))
        elif op in WITH_OUT:
            self.kernels.append(partial(WITH_OUT[op], *args, **kwargs, out=result.detach()))
            self.bytes += result.nbytes
        else:
            results = [_Result(x) for x in _tensors(result)]
            self.results |= {_address(x.tensor): x for x in results}
            self.kernels.append(partial(_again, partial(op, *args, **kwargs), results))
            self.bytes += sum(x.tensor.nbytes for x in results)
        if self.bytes > MOST_BYTES or isinstance(result, int | float):
            self.usable, self.kernels, self.results = False, [], {}
        return result

    def _own(self, x: Any) -> Any:
        """An argument, with the tape's own view of each tensor, outside autograd."""
        if isinstance(x, list | tuple):
            return [self._own(item) for item in x]
        if not isinstance(x, Tensor) or x.is_sparse_csr:
            return x
        view = x.detach()
        if _address(x) in self.results:
            self.results[_address(x)].views.append((view, x.storage_offset(), x.shape, x.stride()))
        return view


class _Result:
    """A result of a kernel that takes no `out=`, and the views through which others read it."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor.detach()
        self.views: list[tuple[Tensor, Any, Any, Any]] = []
        # Indices are always copied, since a sparse matrix has views of them that we cannot move.
        self.copied = tensor.nbytes <= COPIED_BYTES or not tensor.is_floating_point()

    def renew(self, new: Tensor) -> None:
        if self.copied:
            self.tensor.copy_(new)
            return
        storage = new.untyped_storage()
        for view, offset, shape, stride in self.views:
            view.set_(storage, offset, shape, stride)


def _again(kernel: Callable[[], Any], results: list[_Result]) -> None:
    for result, new in zip(results, _tensors(kernel()), strict=True):
        if result.views:
            result.renew(new)


def _tensors(result: Any) -> list[Tensor]:
    return [x for x in (result if isinstance(result, tuple) else [result]) if isinstance(x, Tensor)]


def _address(x: Tensor) -> int:
    return x.untyped_storage().data_ptr()
