"""Muon, mini-batches and the analysis of a^b mod 41, against references and planted signals."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from dlclock_helpers import power
from dlclock_helpers.config import POWER
from dlclock_helpers.model import build_model
from dlclock_helpers.muon import muon_step, orthogonalise
from dlclock_helpers.power import ALPHA, GAMMA, SIGNS, TOKENS, UNITS, B
from dlclock_helpers.runs import load_run
from dlclock_helpers.stepping import Pairs
from dlclock_helpers.sweeps import config_of, load_table
from dlclock_helpers.training import prepare, train

TINY = replace(POWER, p=11, d_model=16, d_head=4, d_mlp=32, epochs=6, eval_every=2, batches=3)


@pytest.fixture(scope="module")
def bundled():
    return load_run("power")


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("shape", [(8, 32), (32, 8)])
def test_orthogonalise_keeps_the_singular_vectors_and_evens_the_values(shape):
    u, _, v = torch.linalg.svd(noise(*shape), full_matrices=False)
    core = u.T @ orthogonalise(u @ torch.logspace(0, 1.5, 8).diag() @ v) @ v.T
    assert torch.allclose(core, core.diag().diag(), atol=1e-3)
    assert core.diag().min() > 0.6 and core.diag().max() < 1.25
    assert not orthogonalise(torch.zeros(shape)).any()


@pytest.mark.parametrize("name", ["W_in", "W_O", "W_Q"])
def test_muon_matches_torchs_on_the_heads_laid_side_by_side(name):
    shape = {"W_in": (8, 24), "W_O": (2, 4, 24), "W_Q": (2, 24, 4)}[name]

    def matrix(x):
        return torch.cat([head.T for head in x]) if name == "W_Q" else x.reshape(8, 24).clone()

    ours, momentum = noise(*shape), torch.zeros(shape)
    theirs = matrix(ours)
    reference = torch.optim.Muon([theirs], lr=0.5, weight_decay=0.3)
    for seed in (1, 2, 3):
        ours.grad = noise(*shape, seed=seed)
        theirs.grad = matrix(ours.grad)
        muon_step(f"blocks.0.{name}", ours, momentum, 0.5, 0.3)
        reference.step()
    assert torch.allclose(matrix(ours), theirs, atol=0.02)  # torch's works in bfloat16


@pytest.mark.parametrize("batches", [3, 1000])
def test_each_epoch_deals_every_pair_once_in_a_new_order(batches):
    config, split = prepare(replace(TINY, batches=batches))
    pairs = Pairs(build_model(config), config, split.train_tokens, split.train_labels)

    def dealt(epoch):
        rows = [torch.column_stack([x.tokens, x.labels]) for x in pairs.batches(epoch)]
        assert len(rows) == min(batches, len(split.train_labels))
        return torch.cat(rows).tolist()

    assert dealt(0) == dealt(0) != dealt(1)
    assert sorted(row[:3] for row in dealt(1)) == sorted(split.train_tokens.tolist())
    assert all(pow(a, b, p) == c for a, b, p, c in dealt(1))


@pytest.mark.parametrize("n_layers", [1, 2])
def test_a_resumed_run_ends_with_the_same_weights(tmp_path, n_layers):
    def interrupt(history):
        if len(history) == 2:
            raise KeyboardInterrupt

    config, options = replace(TINY, n_layers=n_layers), {"device": "cpu", "progress": False}
    with pytest.raises(KeyboardInterrupt):
        train(config, checkpoint=tmp_path / "run", watch=interrupt, **options)
    resumed = train(config, checkpoint=tmp_path / "run", **options).model.state_dict()
    unbroken, start = train(config, **options).model.state_dict(), build_model(config).state_dict()
    assert all(torch.equal(resumed[name], unbroken[name]) for name in start)
    assert not any(torch.equal(start[name], unbroken[name]) for name in start if "W_" in name)


def test_no_batches_is_refused():
    with pytest.raises(ValueError, match="batches must be above 0"):
        replace(POWER, batches=0)


def test_the_grid_agrees_with_pythons_pow():
    assert [pow(a, b, p) for a, b, p in TOKENS.tolist()] == [pow(6, c, 41) for c in GAMMA.tolist()]
    assert (power.rows_of(TOKENS) == np.arange(1600)).all()
    both = power.crt(ALPHA, B)
    assert (both % 8 == ALPHA % 8).all() and (both % 5 == B % 5).all()


def test_planted_parts_are_found_in_oblique_subspaces():
    rng = np.random.default_rng(0)
    five = rng.normal(size=(5, 5, 2))[ALPHA % 5, B % 5] @ rng.normal(size=(2, 7))
    eight = rng.normal(size=(8, 8, 3))[ALPHA % 8, B % 8] @ rng.normal(size=(3, 7))
    x = five + eight + 3
    assert np.allclose(power.part(x, 5, ALPHA, B), five - five.mean(0))
    matrix, rank = power.subspace(x, power.part(x, 5, ALPHA, B))
    assert rank == 2 and np.allclose((x[::-1] - x) @ matrix, five[::-1] - five)


def test_turns_and_flips_are_multiplications():
    square = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]) + 2.0
    assert np.allclose(power.turn(90) @ square, np.roll(square, -1, axis=0))
    assert np.allclose(power.turn(45) @ power.turn(45), power.turn(90))
    assert np.allclose(power.turn(0) @ SIGNS[0], 0)
    counting = np.array([0, 1, 3, 2])
    assert np.allclose(power.turn(0, counting) @ square[counting], square[counting])
    assert np.allclose(power.flip(SIGNS[0]) @ SIGNS.T, SIGNS.T * [-1, 1, 1])
    for signs in SIGNS:
        chi = dict(zip(UNITS[8], signs, strict=True))
        assert all(chi[x * y % 8] == chi[x] * chi[y] for x in chi for y in chi)


def test_the_bundled_run_is_the_preset_and_gets_every_held_out_pair(bundled):
    assert bundled.config == POWER and power.held_out(bundled).sum() == 800
    said = bundled.model(bundled.test_tokens)[:, -1].argmax(1).tolist()
    assert said == [pow(a, b, p) for a, b, p in bundled.test_tokens.tolist()]


def test_the_bundled_table_holds_what_the_bundled_run_measures(bundled):
    (row,) = [row for _, row in load_table("power_seeds").iterrows() if config_of(row) == POWER]
    for name, value in power.measure_power(bundled).items():
        assert value == pytest.approx(row[name], abs=0.02), name


def test_patching_fails_on_an_untrained_model(bundled):
    table = power.patching_table(replace(bundled, model=build_model(POWER)))
    assert table.patched.max() < 0.1


def test_another_task_is_refused(bundled):
    with pytest.raises(ValueError, match="task 'power' at p = 41"):
        power.held_out(replace(bundled, config=replace(POWER, task="multiplication")))
