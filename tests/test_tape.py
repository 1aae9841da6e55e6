"""A replayed step gives the bits that the step itself would have."""

import gc
import weakref
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import small_models

from dlclock_helpers.config import PAPER, POWER, Config
from dlclock_helpers.training import kernels, stack, tape, train
from dlclock_helpers.training.replay import WARM_UP, Replay
from dlclock_helpers.training.tape import Tape


def check_against_direct_steps(config, **options):
    config = replace(config, epochs=WARM_UP + 4, eval_every=1, snapshots=0)
    replayed, replay = set(), Tape.replay
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tape, "replay", lambda self: replayed.add(self) or replay(self))
        taped = train(config, device="cpu", progress=False, **options)
        assert len(replayed) >= (2 if options else 3)  # the gradient, the scores and our update
        patch.setattr(Replay, "__call__", lambda self, name, work: work())
        direct = train(config, device="cpu", progress=False, **options)
    assert taped.history.equals(direct.history)
    torch.testing.assert_close(taped.model.state_dict(), direct.model.state_dict(), rtol=0, atol=0)


@settings(max_examples=20)
@given(
    small_models(
        least_p=5,
        attention_rate=st.sampled_from([0, 0.3, 1]),
        loss=st.sampled_from(["torch", "exact"]),
        batches=st.integers(1, 3),
        muon_lr=st.sampled_from([0, 0.02]),
        warmup_epochs=st.integers(0, 9),
    ),
    st.booleans(),
)
def test_any_small_model_down_the_paths_of_a_large_one_too(config, as_if_large):
    with pytest.MonkeyPatch.context() as patch:
        if as_if_large:
            patch.setattr(tape, "COPIED_BYTES", 0)
            patch.setattr(kernels, "_suits_convolution", lambda x, w: True)
            patch.setattr(stack, "_piece_size", lambda config, device: 40)
        check_against_direct_steps(config)


@pytest.mark.parametrize("config", [replace(PAPER, p=29), replace(PAPER, p=41, n_layers=2), POWER])
def test_models_of_full_width(config):
    check_against_direct_steps(config)


def test_an_optimiser_that_asks_for_the_gradient_again():
    config = Config(p=11, d_model=8, d_mlp=16, d_head=2)
    check_against_direct_steps(config, optimizer=lambda w: torch.optim.LBFGS(w, max_iter=3))


def test_autocast_does_not_reach_training():
    config = Config(p=11, d_model=8, d_mlp=16, d_head=2, epochs=6)
    with torch.autocast("cpu"):
        inside = train(config, device="cpu")
    assert inside.model.W_E.equal(train(config, device="cpu").model.W_E)


def test_a_replay_runs_no_python_and_sees_new_inputs():
    x, total, calls, replay = torch.zeros(3), torch.zeros(3), [], Replay(torch.device("cpu"))

    def work():
        calls.append(1)
        total.add_(x.exp()[1:].flip(0).repeat(2)[:3] * 2)

    expected = torch.zeros(3)
    for i in range(10):
        x.copy_(torch.tensor([0, i / 10, -i]))
        replay("work", work)
        expected += 2 * x[[2, 1, 2]].exp()
    assert total.equal(expected) and len(calls) == WARM_UP + 1


def test_work_that_reads_a_value_back_is_done_directly():
    x, replay = torch.ones(()), Replay(torch.device("cpu"))
    for _ in range(10):
        replay("double", lambda: x.add_(x.item()))
    assert x == 1024


def test_work_that_is_too_large_is_done_directly_and_is_not_kept(monkeypatch):
    monkeypatch.setattr(tape, "MOST_BYTES", 10_000)
    x, replay, made = torch.zeros(1000), Replay(torch.device("cpu")), []

    def work():
        for _ in range(5):
            y = x + 1
            made.append(weakref.ref(y.untyped_storage()))
            x.copy_(y)

    for _ in range(10):
        replay("count", work)
    gc.collect()
    assert (x == 50).all() and len(made) == 50 and not any(storage() for storage in made)
