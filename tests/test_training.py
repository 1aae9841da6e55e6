import random
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from dlclock_helpers.config import PAPER, QUICK, Config
from dlclock_helpers.model import build_model
from dlclock_helpers.runs import load_run
from dlclock_helpers.stepping import exact_loss
from dlclock_helpers.training import prepare, train

TINY = replace(QUICK, p=13, d_model=16, d_mlp=32, epochs=40, snapshots=4)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"loss": "exact", "pair_order": 3},
        {"p": 101, "train_fraction": 0.9, "d_model": 16, "d_mlp": 16, "d_head": 4},  # two pieces
        {"n_layers": 2},
    ],
)
def test_a_short_trajectory_follows_a_plain_loop(changes):
    config = replace(PAPER, **{"p": 23, "epochs": 12, "eval_every": 1, **changes})
    model, (tokens, labels, test_tokens, test_labels) = build_model(config), prepare(config)[1]
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, (0.9, 0.98), weight_decay=1)
    losses = []
    for _ in range(config.epochs):
        loss = F.cross_entropy(model(tokens)[:, -1], labels)
        losses.append(loss.item())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    run = train(config, device="cpu", progress=False)
    np.testing.assert_allclose(run.history.train_loss[:-1], losses, rtol=1e-4)
    assert (run.model.W_E - model.W_E).norm() < 0.01 * (build_model(config).W_E - model.W_E).norm()
    logits = run.model(test_tokens)[:, -1]
    assert run.test_accuracy == pytest.approx(
        (logits.argmax(1) == test_labels).float().mean().item()
    )
    assert run.history.test_loss.iloc[-1] == pytest.approx(
        F.cross_entropy(logits, test_labels).item()
    )


def test_the_exact_loss_keeps_what_float32_rounds_away():
    logits, label = torch.tensor([[25.0, 0, 0]], requires_grad=True), torch.tensor([0])
    assert F.cross_entropy(logits, label).item() == 0
    (gradient,) = torch.autograd.grad(exact_loss(logits, label), logits)
    np.testing.assert_allclose(gradient[0], np.exp(-25) * np.array([-2, 1, 1]), rtol=1e-5)


def test_quick_warms_up_holds_and_decays():
    rates = [QUICK.learning_rate(epoch) / QUICK.lr for epoch in (0, 19, 300, 450, 599)]
    assert rates == pytest.approx([1 / 20, 1, 1, 0.5, 1 / 300])
    assert {PAPER.learning_rate(epoch) for epoch in (0, 39_999)} == {1e-3}


@pytest.mark.parametrize("changes", [{}, {"n_layers": 2, "batches": 2, "muon_lr": 0.02}])
@pytest.mark.parametrize("steps", [1, 25])
def test_an_interrupt_inside_a_step_resumes_to_the_same_run(tmp_path, monkeypatch, changes, steps):
    config, path = replace(TINY, **changes), tmp_path / "run.safetensors"
    real_step, calls = torch.optim.AdamW.step, iter(range(1, 1000))

    def interrupted_step(self):
        real_step(self)
        if next(calls) == steps:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(torch.optim.AdamW, "step", interrupted_step)
        train(config, checkpoint=path)
    partial = load_run(path)
    assert "unfinished" in repr(partial) and partial.epoch == steps // config.batches // 10 * 10

    seen = []
    resumed, unbroken = train(config, checkpoint=path, watch=seen.append), train(config)
    assert len(seen[0]) == len(partial.history) + 1
    assert resumed.history.equals(unbroken.history)
    torch.testing.assert_close(
        resumed.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0
    )
    torch.testing.assert_close(resumed.snapshots, unbroken.snapshots, rtol=0, atol=0)


def test_a_checkpoint_of_another_run_is_refused_and_kept(tmp_path):
    path = tmp_path / "run.safetensors"
    train(TINY, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="different run"):
        train(replace(TINY, seed=1), checkpoint=path)
    assert path.read_bytes() == before


def test_divergence_stops_with_a_clear_error():
    with pytest.raises(FloatingPointError, match="diverged.*learning rate"):
        train(replace(TINY, lr=1e3))


def test_early_stopping_waits_out_its_patience():
    assert train(replace(TINY, stop_loss=1e3, stop_patience=20)).epoch == 20


def test_training_leaves_global_state_alone_and_works_without_grad():
    def state():
        generators = torch.get_rng_state().tolist(), random.getstate()
        legacy = np.random.get_state()[1].tolist()  # noqa: NPY002
        denormal = (torch.tensor(1e-40) * 1).item()
        return generators, legacy, denormal, torch.get_num_threads(), torch.is_grad_enabled()

    with torch.inference_mode():
        before, run = state(), train(TINY)
        assert state() == before
    assert run.history.equals(train(TINY).history)


def test_the_progress_bar_shows_loss_and_accuracy(capsys):
    train(TINY)
    bar = capsys.readouterr().err
    assert "loss" in bar and "accuracy" in bar


def test_a_run_says_whose_recipe_it_is_and_whether_it_grokked(run):
    assert "QUICK (our recipe) with p=41" in repr(run) and "Grokked" in repr(run)
    assert "Did not grok" in repr(train(TINY))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"p": 91}, "not prime"),
        ({"p": 1_000_003}, "too large"),
        ({"p": 113.0}, "integer"),
        ({"train_fraction": 0}, "train_fraction"),
        ({"train_fraction": 1}, "train_fraction"),
        ({"train_fraction": float("nan")}, "train_fraction"),
        ({"p": 3, "train_fraction": 0.1}, "empty"),
        ({"epochs": -1}, "epochs"),
        ({"lr": 0}, "lr"),
        ({"task": "subtraction"}, "task"),
        ({"task": "custom"}, "operation="),
    ],
)
def test_a_bad_configuration_names_its_cause(changes, cause):
    with pytest.raises(ValueError, match=cause):
        train(Config(**changes))
