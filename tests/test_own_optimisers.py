"""A reader's optimiser resumes exactly or is refused, however it keeps its state."""

from collections import deque
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from dlclock_helpers.config import QUICK
from dlclock_helpers.model import build_model
from dlclock_helpers.training import train

TINY = replace(QUICK, p=13, d_model=16, d_mlp=32, epochs=30, snapshots=0)


class Window(torch.optim.SGD):
    def step(self):
        for w in self.param_groups[0]["params"]:
            recent = self.state[w].setdefault("recent", deque(maxlen=3))
            recent.append(w.grad)
            assert self.state[w].setdefault("filter", "sum") == "sum"
            w.grad = sum(recent)
        super().step()


class Hidden(torch.optim.SGD):
    def step(self):
        self.steps = getattr(self, "steps", 0) + 1
        for w in self.param_groups[0]["params"]:
            w.grad /= self.steps
        super().step()


class TwoLooks(torch.optim.SGD):
    def step(self, closure):
        super().step()
        super().step(closure)


class Rebinding(torch.optim.SGD):
    """Looks at the gradient a little way uphill, and then steps from where it was."""

    def step(self, closure):
        group = self.param_groups[0]
        before = [w.data for w in group["params"]]
        for w in group["params"]:
            w.data = w.data + 0.1 * w.grad
        closure()
        for w, old in zip(group["params"], before, strict=True):
            w.data = old - group["lr"] * w.grad


def resumed(optimizer, path):
    def stop(history):
        if len(history) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(TINY, optimizer=optimizer, checkpoint=path, watch=stop)
    return train(TINY, optimizer=optimizer, checkpoint=path)


@pytest.mark.parametrize(
    "optimizer", [Window, TwoLooks, Rebinding, lambda w: torch.optim.LBFGS(w, 1e-2, 2)]
)
def test_state_in_the_state_dict_resumes_exactly(optimizer, tmp_path):
    unbroken = train(TINY, optimizer=optimizer)
    assert resumed(optimizer, tmp_path / "run").model.W_E.equal(unbroken.model.W_E)


def test_state_kept_elsewhere_is_not_resumed_without_it(tmp_path):
    with pytest.raises(ValueError, match="epoch 10.*self.state"):
        resumed(Hidden, tmp_path / "run")


def test_a_step_may_replace_a_weights_data():
    config = replace(TINY, epochs=5, warmup_epochs=0, decay_fraction=0)
    run, model = train(config, optimizer=lambda w: Rebinding(w, lr=0.5)), build_model(config)
    optimizer = Rebinding([w for w in model.parameters() if w.requires_grad], lr=0.5)

    def closure():
        optimizer.zero_grad()
        F.cross_entropy(model(run.train_tokens)[:, -1], run.train_labels).backward()

    for _ in range(5):
        closure()
        optimizer.step(closure)
    torch.testing.assert_close(run.model.state_dict(), model.state_dict())
    assert not run.model.W_E.allclose(build_model(config).W_E, atol=1e-3)


def test_a_step_that_needs_a_closure_gets_one():
    twice = train(replace(TINY, epochs=1, warmup_epochs=0), optimizer=TwoLooks)
    plain = replace(TINY, epochs=2, warmup_epochs=0, decay_fraction=0)
    assert twice.model.W_E.equal(train(plain, optimizer=torch.optim.SGD).model.W_E)
