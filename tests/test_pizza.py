"""The Clock and Pizza metrics, against closed forms, plain loops and a retrained bundled row."""

import math

import numpy as np
import pytest
import torch

from dlclock_helpers import pizza
from dlclock_helpers.groups import powers, to_log_order
from dlclock_helpers.model import activations, build_model
from dlclock_helpers.record import GROKKED
from dlclock_helpers.sweeps import config_of, load_table, sweep


def circle(n, k):
    angles = 2 * np.pi * k * np.arange(n) / n
    return torch.tensor(np.stack([np.cos(angles), np.sin(angles)], 1))


def exact_clock(n, k):
    def forward(pairs):
        (cos_a, sin_a), (cos_b, sin_b) = pairs.permute(1, 2, 0)
        turned = torch.stack([cos_a * cos_b - sin_a * sin_b, sin_a * cos_b + cos_a * sin_b], 1)
        return turned @ circle(n, k).T

    return circle(n, k), forward


def exact_pizza(n, k):
    def forward(pairs):
        x, y = pairs.mean(1).T
        doubled = torch.stack([x * x - y * y, 2 * x * y], 1)
        return doubled / (x * x + y * y + 1e-30).sqrt()[:, None] @ circle(n, k).T

    return circle(n, k), forward


@pytest.mark.parametrize(("n", "k"), [(12, 5), (13, 2), (40, 6)])
def test_the_exact_models_score_what_their_formulas_say(n, k):
    clock, sliced = (pizza.pizza_metrics(*make(n, k)) for make in (exact_clock, exact_pizza))
    assert math.isnan(clock.pop("distance_irrelevance"))
    assert abs(clock.pop("gradient_symmetricity")) < 0.1  # the mean of 1,000 cosines
    assert clock == pytest.approx({"circularity": 1, "dip": 0}, abs=1e-9)
    expected = {"gradient_symmetricity": 1, "distance_irrelevance": 0, "circularity": 1, "dip": 1}
    assert sliced == pytest.approx(expected, abs=1e-9)


def test_a_clocks_gradients_are_as_far_apart_as_its_hands():
    for alpha, beta, gamma in [(0, 0, 3), (1, 4, 2), (9, 2, 11)]:
        with torch.no_grad():
            cosine = pizza.gradient_symmetricity(*exact_clock(12, 5), [(alpha, beta, gamma)])
        assert cosine == pytest.approx(math.cos(2 * math.pi * 5 * (alpha - beta) / 12))


def test_zero_gradients_have_no_angle():
    table = torch.tensor([[-1.0], [1.0]])

    def forward(pairs):
        return pairs.relu().sum(1).expand(-1, 2)

    assert pizza.gradient_symmetricity(table, forward) == 1
    assert math.isnan(pizza.gradient_symmetricity(table, forward, [(0, 1, 0)]))


@pytest.mark.parametrize("n", [7, 8])
def test_distance_irrelevance_and_amplitudes_match_plain_loops(n):
    logits = np.random.default_rng(n).normal(size=(n, n, n))
    lines = [[] for _ in range(n)]
    amplitudes = np.zeros((n // 2, n))
    for a, b in np.ndindex(n, n):
        lines[(a - b) % n].append(logits[a, b, (a + b) % n])
        for k in range(1, n // 2 + 1):
            wave = np.cos(2 * np.pi * k * (a + b - np.arange(n)) / n)
            amplitudes[k - 1, (a - b) % n] += logits[a, b] @ wave / (wave @ wave) / n
    expected = np.mean([np.std(line) for line in lines]) / np.std(lines)
    assert pizza.distance_irrelevance(logits) == pytest.approx(expected)
    assert pizza.wave_amplitudes(logits) == pytest.approx(amplitudes)


def test_the_dip_reads_a_blend_and_ignores_other_circles():
    (table, clock), (_, sliced) = exact_clock(20, 3), exact_pizza(20, 3)

    def forward(pairs):
        own, helper = pairs[..., :2], pairs[..., 2:].mean(1) @ table.T
        return 0.75 * clock(own) + 0.25 * sliced(own) - helper

    assert pizza.dip(torch.cat([table, circle(20, 6)], 1), forward, 3) == pytest.approx(0.25)


def test_the_strongest_circle_is_never_the_top_frequency():
    a, b, c = np.indices((12, 12, 12))
    logits = sum(
        size * np.cos(np.pi * k * (a + b - c) / 6) for k, size in {1: 1, 5: 2, 6: 9}.items()
    )
    assert pizza.strongest_circle(logits) == 5


def test_circularity_of_planted_tables():
    circles = torch.cat([3 * circle(40, 3), 2 * circle(40, 7), circle(40, 9)], 1).numpy()
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(6, 6)))[0]
    assert pizza.circularity(circles @ rotation + 5) == pytest.approx(1)
    assert pizza.circularity(rng.permutation(circles)) < 0.3
    assert pizza.circularity(2 * circle(40, 3) + circle(40, 7)) == pytest.approx(4 / 5)


@pytest.mark.parametrize("rate", [0, 0.3, 1])
def test_on_the_clock_is_the_model_in_log_order_and_leaves_it_alone(rate):
    model = build_model(pizza.pizza_config(16, rate, 0, p=11))
    before = activations(model, "logits")
    table, forward = pizza.on_the_clock(model)
    assert torch.equal(table, model.W_E[powers(11)])
    expected = to_log_order(before, 11, axes=(0, 1, 2))
    assert pizza.logit_grid(table, forward) == pytest.approx(expected, abs=1e-5)
    symmetric = pizza.gradient_symmetricity(table, forward) > 1 - 1e-6
    assert symmetric == (rate == 0)
    assert np.array_equal(activations(model, "logits"), before)
    assert all(weight.grad is None for weight in model.parameters())
    assert pizza.logit_grid(*pizza.on_the_clock(model, "addition")) == pytest.approx(
        before, abs=1e-5
    )


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="three equal axes"):
        pizza.distance_irrelevance(np.ones((10, 10, 11)))
    with pytest.raises(ValueError, match="rows differ"):
        pizza.circularity(np.ones((10, 4)))
    with pytest.raises(ValueError, match="adds on a clock"):
        pizza.on_the_clock(None, "division")


def test_retraining_bundled_rows_gives_the_same_two_phases():
    bundled = load_table("pizza").query(
        "task == 'multiplication' and d_model == 64 and epochs == 600"
    )
    rows = [bundled[bundled.attention_rate == rate].iloc[0] for rate in (0, 1)]
    again = sweep(map(config_of, rows), measure=pizza.measure_pizza, progress=False)
    for constant, learned in (rows, (again.iloc[0], again.iloc[1])):
        assert min(constant.test_accuracy, learned.test_accuracy) >= GROKKED
        assert constant.dip > 0.9 and constant.distance_irrelevance < learned.distance_irrelevance
        assert learned.gradient_symmetricity < 0.98 and learned.distance_irrelevance > 0.6  # Clock
