import copy

import numpy as np
import pytest
import torch

from dlclock_helpers import interventions as edits
from dlclock_helpers.groups import powers
from dlclock_helpers.model import NEURONS, activations
from dlclock_helpers.survey import measure_clock, wilson_interval

TABLE = np.random.default_rng(0).normal(size=(41, 128)) / 10


@pytest.mark.parametrize(
    ("edit", "surgery"),
    [
        (edits.remove_heads([1, 2]), lambda m: m.blocks[0].attn.W_O[1:3].zero_()),
        (edits.remove_neurons(np.arange(200)), lambda m: m.blocks[0].mlp.W_out[:200].zero_()),
        (edits.set_embedding(TABLE), lambda m: m.W_E[:41].copy_(torch.tensor(TABLE))),
        (edits.freeze_attention(np.full((4, 3), 1 / 3)), lambda m: m.blocks[0].attn.W_Q.zero_()),
        (
            edits.set_at_equals(NEURONS, np.zeros((41, 41, 512))),
            lambda m: m.blocks[0].mlp.W_in.zero_(),
        ),
    ],
)
@torch.no_grad()
def test_an_edit_equals_the_same_change_to_the_weights(run, edit, surgery):
    changed = run.model_at(run.epoch)
    surgery(changed)
    edited = edits.edited_logits(run.model, run.test_tokens, edit)
    torch.testing.assert_close(edited, changed(run.test_tokens)[:, -1], rtol=1e-4, atol=1e-4)
    assert not torch.allclose(edited, edits.edited_logits(run.model, run.test_tokens), atol=0.1)


def test_patching_in_another_inputs_neurons_gives_its_answer(run):
    doubled = activations(run.model)[2 * np.arange(41) % 41]
    edit = edits.set_at_equals(NEURONS, doubled)
    assert (
        edits.score(run.model, run.test_tokens, 2 * run.test_labels % 41, edit)["accuracy"] > 0.99
    )


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda: edits.remove_heads([4]), "No head 4"),
        (lambda: edits.remove_heads([-1]), "No head -1"),
        (lambda: edits.remove_heads([0], layer=1), "No hook"),
        (lambda: edits.remove_neurons([512]), "No neuron 512"),
        (lambda: edits.remove_neurons(np.ones(512, bool)), "No neuron True"),
        (lambda: edits.set_embedding(edits.filter_rows(TABLE, powers(41), [21], keep=True)), "21"),
        (lambda: edits.set_embedding(TABLE[1:]), "shape"),
        (lambda: edits.set_at_equals(NEURONS, np.zeros((40, 40, 512))), "shape"),
        (lambda: edits.freeze_attention(np.ones(4)), "shape"),
    ],
)
def test_a_bad_edit_names_its_cause_and_leaves_the_model_as_it_was(run, edit, cause):
    model, calls = run.model_at(run.epoch), []
    model.add_hook("hook_embed", lambda value, hook: calls.append(1))  # the user's own hook
    weights, logits = copy.deepcopy(model.state_dict()), model(run.test_tokens)
    with pytest.raises(ValueError, match=cause):
        edits.score(model, run.test_tokens, run.test_labels, edits.remove_heads([0]), edit())
    calls.clear()
    assert model(run.test_tokens).equal(logits) and calls == [1] and torch.is_grad_enabled()
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)


def test_only_a_trained_model_shows_the_mechanism(run):
    untrained = copy.copy(run)
    untrained.model = run.model_at(0)
    assert measure_clock(run)["mechanism"]
    assert not any(measure_clock(untrained)[part] for part in ("sparse", "causal", "mechanism"))


def test_wilson_intervals_solve_the_score_equation():
    for rate in wilson_interval(81, 263):
        assert abs(81 / 263 - rate) / np.sqrt(rate * (1 - rate) / 263) == pytest.approx(1.959964)
