"""A reader's torch optimiser in place of ours, and its state as tensors and JSON."""

import copy
import inspect
import json
from collections import deque
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..record import Run, Tensors
from .fingerprint import fingerprint
from .optimizers import Layout

MakeOptimizer = Callable[[list[nn.Parameter]], torch.optim.Optimizer]


class ReadersOptimizer:
    """Any torch optimiser, on a stack of one. It sees the weights in the model's own shapes.

    They are copies and not views, because a step may replace a weight's `data` with a new tensor.
    """

    def __init__(self, make: MakeOptimizer, run: Run, weights: Tensor, gradient: Tensor) -> None:
        self.layout, self.row, self.make = Layout(run.model), weights[0], make
        views = self.layout.unpack(self.row)
        self.parameters = {name: nn.Parameter(w.clone()) for name, w in views.items()}
        self.gradients = self.layout.unpack(gradient[0])
        self.optimizer = make(list(self.parameters.values()))
        if not isinstance(self.optimizer, torch.optim.Optimizer):
            raise TypeError(
                "optimizer= must make a torch optimiser, as in lambda weights: "
                f"torch.optim.SGD(weights, lr=0.1); it returned {self.optimizer!r}."
            )
        self._update_stack()  # making it may have changed them
        closure = inspect.signature(self.optimizer.step).parameters.get("closure")
        self.needs_closure = closure is not None and closure.default is closure.empty
        self.at_start = self._outside_state()
        if run.optimizer_state:
            if "incomplete" in run.optimizer_state:
                raise ValueError(
                    f"This run stopped at epoch {run.epoch:,}, and cannot resume: your optimiser "
                    "keeps state outside its state_dict(), which the checkpoint lacks. Keep it in "
                    "self.state, or move or delete the checkpoint to start again."
                )
            outline = json.loads(bytes(run.optimizer_state["outline"].tolist()))
            self.restore(_from_outline(outline, run.optimizer_state))

    def step(self, schedule: Tensor, backward: Callable[[], Tensor]) -> None:
        """Find the gradient and follow it, with each learning rate scaled by the schedule."""

        def closure() -> Any:
            self._update_stack()
            loss = backward()
            for name, parameter in self.parameters.items():
                parameter.grad = self.gradients[name].clone()
            return loss.clone()

        share = schedule.item()
        scaled = [(g, g["lr"]) for g in self.optimizer.param_groups if share != 1 and "lr" in g]
        for group, lr in scaled:
            group["lr"] = share * lr
        closure()
        if self.needs_closure:  # such as L-BFGS, which finds several gradients in a step
            self.optimizer.step(closure)
        else:
            self.optimizer.step()
        for group, lr in scaled:
            group["lr"] = lr
        self._update_stack()

    def _update_stack(self) -> None:
        self.row.copy_(self.layout.pack(self.parameters))

    def state_of(self, i: int) -> Tensors:
        """The optimiser's `state_dict`, as its tensors and a JSON outline of the rest."""
        tensors: Tensors = {}
        outline = json.dumps(_to_outline(self.optimizer.state_dict(), tensors))
        if self._outside_state() != self.at_start:
            tensors["incomplete"] = torch.ones(1)
        return tensors | {"outline": torch.tensor(list(outline.encode()), dtype=torch.uint8)}

    def copy_state(self) -> Any:
        """What `restore` needs to come back to this moment."""
        return copy.deepcopy(self.optimizer.state_dict())

    def restore(self, state: Any) -> None:
        self.optimizer.load_state_dict(state)
        for index, loaded in self.optimizer.state_dict()["state"].items():
            for name, value in state["state"][index].items():
                if isinstance(value, deque):  # torch forgets its length
                    loaded[name] = deque(loaded[name], value.maxlen)
                elif isinstance(value, str):  # and garbles text
                    loaded[name] = value

    def _outside_state(self) -> str:
        """A fingerprint of where else state may hide: closures, globals and attributes."""
        attributes = {}
        if not type(self.optimizer).__module__.startswith("torch."):
            for name, value in vars(self.optimizer).items():
                if name not in ("state", "param_groups", "defaults"):
                    attributes[name] = value
        return fingerprint([self.make, attributes])


def _to_outline(value: Any, tensors: Tensors) -> Any:
    """Nested containers as JSON, with each tensor moved to `tensors`. Nothing is pickled."""
    if isinstance(value, Tensor):
        name = str(len(tensors))
        tensors[name] = value
        return ["tensor", name]
    if isinstance(value, dict):
        return ["dict", [_to_outline(item, tensors) for item in value.items()]]
    if isinstance(value, deque):
        return ["deque", [_to_outline(list(value), tensors), ["plain", value.maxlen]]]
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return [kind, [_to_outline(item, tensors) for item in value]]
    if value is None or isinstance(value, int | float | str):
        return ["plain", value]
    raise TypeError(
        f"Your optimiser's state holds a {type(value).__name__}, which a checkpoint cannot. "
        "Keep it in tensors, numbers, text, lists, tuples, deques and dicts."
    )


def _from_outline(outline: Any, tensors: Tensors) -> Any:
    kind, content = outline
    if kind == "tensor":
        return tensors[content].clone()
    if kind == "plain":
        return content
    items = [_from_outline(item, tensors) for item in content]
    if kind == "deque":
        return deque(*items)
    return {"dict": dict, "list": list, "tuple": tuple}[kind](items)
