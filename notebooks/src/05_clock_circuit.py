# %% [markdown]
# # 05 · How does the clock multiply?
#
# It turns a and b into angles, adds the angles with a trigonometric identity, and scores each
# candidate by how close its own angle is. We measure every step, and then do it with no network.
#
# *Runs in about 20 seconds.*

# %%
from importlib.util import find_spec

if not find_spec("dlclock_helpers"):
    raise ModuleNotFoundError("First run: %pip install PATH, with the project's folder or wheel.")

import ipywidgets
import numpy as np
import pandas as pd
import torch

from dlclock_helpers import plots, settings
from dlclock_helpers.circuit import (
    fit_cosines,
    gains_and_offsets,
    hands,
    variance_explained,
    waves_in_sum,
)
from dlclock_helpers.fourier import as_array, frequency_norms, frequency_shares_2d
from dlclock_helpers.groups import primitive_root
from dlclock_helpers.interventions import score_logits
from dlclock_helpers.metrics import TUNED, effective_rank, key_frequencies, neuron_tuning
from dlclock_helpers.model import activations
from dlclock_helpers.plots import clock
from dlclock_helpers.runs import series_run
from dlclock_helpers.tasks import clock_order

p, seed = settings.prime(), None  # change either, and our QUICK recipe trains a model for you
a, b = 7, 15  # the input that we follow: any two of 1..p−1

plots.use_style()
runs = {task: series_run(p, seed, task) for task in ("multiplication", "addition")}
print(*runs.values(), sep="\n")

# %% [markdown]
# ## Two tasks, one clock
#
# Beside our model stands its mirror image, trained on a + b mod p: the task in which Nanda et al.
# (2023) first found a clock. Its residues go round in integer order, p steps to a turn. Ours go
# round in log order, q = p − 1 steps to a turn. Write α, β and γ for the *positions* of a, b and a
# candidate answer c. In both tasks the right answer has γ = α + β, so one code analyses both.

# %%
orders = {task: clock_order(task, p) for task in runs}
embeddings = {task: as_array(run.model.W_E)[orders[task]] for task, run in runs.items()}
keys = {task: key_frequencies(frequency_norms(table)) for task, table in embeddings.items()}


def on_clock(model, order, hook):
    """A hook's values at "=", as [α, β, ...]."""
    return activations(model, hook)[np.ix_(order, order)]


def position(residue, order):
    return order.tolist().index(residue)


plots.spectrum(
    {
        basis: frequency_norms(runs["addition"].model.W_E[clock_order(task, p)])
        for basis, task in (("additive", "addition"), ("multiplicative", "multiplication"))
    },
    "The addition model's embedding: the mirror image of notebook 02",
)

# %%
model, order, ks = runs["multiplication"].model, orders["multiplication"], keys["multiplication"]
q, alpha, beta = p - 1, position(a, order), position(b, order)
total = (alpha + beta) % q
print(f"We follow {a}·{b} = {a * b % p}: α = {alpha}, β = {beta}, and α + β = {total} (mod {q}).")
print("Key frequencies:", keys)

# %% [markdown]
# ## Step 1: the embedding makes a into cos ωα and sin ωα
#
# For each key frequency, find the two directions that the cosine and the sine are written along.
# Reading a token's vector along them should give its point on the unit circle.

# %%
embedded = activations(model, "hook_embed", torch.tensor([[x, b, p] for x in order]), position=0)
embedded = embedded - embedded.mean(0)
ideal = hands(np.arange(q), ks, q)  # [α, k], holding cos ωα + i·sin ωα
waves = np.hstack([ideal.real, ideal.imag]).round(9)
directions = np.linalg.lstsq(waves, embedded)[0]
read = embedded @ np.linalg.pinv(directions, rcond=1e-6)
embedding_fit = variance_explained(embedded, waves @ directions)

print(f"These waves explain {embedding_fit:.1%} of the embedding's variance. For a = {a}:")
columns = pd.MultiIndex.from_product([["cos ωα", "sin ωα"], [f"k = {k}" for k in ks]])
pd.DataFrame([waves[alpha], read[alpha]], ["ideal", "model"], columns).round(2) + 0.0

# %% [markdown]
# ## Step 2: attention carries them to "="
#
# Each head lets "=" take a weighted mean of a, b and itself. Here is the weight on a, for every
# input. If attention only moved things, these would be plain.

# %%
pattern = on_clock(model, order, "blocks.0.attn.hook_pattern")  # [α, β, head, source]
heads = range(model.cfg.n_heads)
plots.heatmaps(
    {f"head {h}": pattern[:, :, h, 0] for h in heads},
    'Attention from "=" to a',
    axes=[("α", "β")],
    colour="attention",
)

# %% [markdown]
# They are waves too. So a head multiplies one wave, its pattern, by others, its values, and some of
# the arithmetic starts here. The table shows what each head then delivers: the share of its
# output's variance at each key frequency.

# %%
z = on_clock(model, order, "blocks.0.attn.hook_z")  # [α, β, head, d_head]
carried = {}
for h in heads:
    output = z[:, :, h] @ as_array(model.W_O[0, h])
    shares = np.average(frequency_shares_2d(output), axis=1, weights=output.var((0, 1)))
    carried[f"head {h}"] = {
        f"attention to a = {a}": pattern[alpha, beta, h, 0],
        "its spread over inputs": pattern[:, :, h, 0].std(),
        "the pattern's k": frequency_shares_2d(pattern[:, :, h, 0]).argmax() + 1,
        **{f"carries k = {k}": shares[k - 1] for k in ks},
    }
pd.DataFrame.from_dict(carried, orient="index").astype(float).round(2)

# %% [markdown]
# ## Step 3: the MLP adds the angles
#
# Not every key gets this far. From here on we keep those that have a cluster of neurons. A key with
# none is usually twice another, folded back if that passes half the clock.

# %%
neurons = {t: on_clock(r.model, orders[t], "blocks.0.mlp.hook_post") for t, r in runs.items()}
for task, n in ((task, len(order)) for task, order in orders.items()):
    best, tuning = neuron_tuning(frequency_shares_2d(neurons[task]))
    unused = [k for k in keys[task] if np.sum((best == k) & (tuning > TUNED)) < 5]
    keys[task] = [k for k in keys[task] if k not in unused]
    doubles = sorted(min(2 * k, n - 2 * k) for k in keys[task] if 2 * k != n)
    print(f"{task}: {keys[task]} have clusters, and {unused} do not. The doubles are {doubles}.")
ks = keys["multiplication"]

# %% [markdown]
# To add two angles you multiply their waves:
#
# > cos ω(α+β) = cos ωα·cos ωβ − sin ωα·sin ωβ, and sin ω(α+β) = sin ωα·cos ωβ + cos ωα·sin ωβ.
#
# Notebook 03 showed a ReLU making such products. Each is a checkerboard, and two checkerboards add
# up to stripes that depend on α + β alone. Press Play to step through the key frequencies. (This
# shows one corner of the table.)

# %%
stripes = {task: clock.wave_products(keys[task], len(orders[task])) for task in runs}
plots.explore(lambda task: stripes[task], task=ipywidgets.ToggleButtons(options=list(runs)))

# %% [markdown]
# Does the model do this? The neurons reach the logits through one matrix, W_L = W_out·W_U. We
# expect it to have low rank, and to write mostly key frequencies in γ.

# %%
to_logits = {t: as_array(r.model.W_out[0] @ r.model.W_U).T[orders[t]] for t, r in runs.items()}
for task, W_L in to_logits.items():  # [γ, neuron]
    s = np.linalg.svd(W_L - W_L.mean(0), compute_uv=False)
    needed = np.searchsorted(np.cumsum(s**2), 0.95 * np.sum(s**2)) + 1
    print(f"{task}: {needed} directions hold 95% of W_L; effective rank {effective_rank(s):.1f}.")
print("Nanda et al. report a rank of about 10 for addition.")

names = {"multiplication": "multiplicative", "addition": "additive"}
plots.spectrum(
    {f"{task}, {names[task]} basis": frequency_norms(W_L) for task, W_L in to_logits.items()},
    "The neuron-to-logit map, along the answers",
)

# %% [markdown]
# So W_L has one mix of neurons that it turns into cos ωγ, and another for sin ωγ. We fit no probe:
# we take the model's own two mixes, and ask whether they hold cos ω(α+β) and sin ω(α+β).

# %%
rows = {}
for task in runs:
    n = len(orders[task])
    here = position(a, orders[task]), position(b, orders[task])
    for k in keys[task]:
        hand = hands(np.arange(n), [k], n)[:, 0]
        for name, part in [("cos", np.real), ("sin", np.imag)][: 1 if 2 * k == n else 2]:
            held = neurons[task] @ (part(hand) @ to_logits[task]).astype(np.float32)
            held, wave = held - held.mean(), part(np.outer(hand, hand))
            scale = np.sum(held * wave) / np.sum(wave**2)
            explained = variance_explained(held, scale * wave)
            rows[task, k, f"{name} ω(α+β)"] = [explained, wave[here], held[here] / scale]
columns = ["variance explained", f"ideal at ({a}, {b})", f"model at ({a}, {b})"]
read_offs = pd.DataFrame(rows, columns).T.rename_axis(["task", "k", "wave"])
read_offs.round(2)

# %% [markdown]
# Nanda et al. report 93–98% for addition. The bundled addition run matches that. The bundled
# multiplication run is rougher: at one input a read-off can even have the wrong sign.
#
# ## Step 4: the logits compare angles
#
# Multiplying those by cos ωγ and sin ωγ, and adding, gives cos ω(α+β−γ). It is 1 when the
# candidate's hand lies on the sum's hand. Press Play to sweep the candidate round.


# %%
def show_hands(task, a, b, key):
    order, k = orders[task], keys[task][(key - 1) % len(keys[task])]
    return clock.clock_hands(position(a, order), position(b, order), k, order)


def chooser():
    return {
        "task": ipywidgets.ToggleButtons(options=list(runs)),
        "a": ipywidgets.IntSlider(a, 1, p - 1),
        "b": ipywidgets.IntSlider(b, 1, p - 1),
    }


most = max(map(len, keys.values()))
plots.explore(show_hands, **chooser(), key=ipywidgets.IntSlider(1, 1, most, description="key no."))

# %% [markdown]
# If that is the whole story, all the logits for all inputs should be Σ A_k cos ω(α+β−γ), with just
# one free number for each key frequency. Three controls get as many free numbers: other
# frequencies, the other task's order, and the untrained model.


# %%
def fit(model, order, frequencies):
    logits = on_clock(model, order, "logits")[:, :, order]
    amplitudes, fitted, explained = fit_cosines(logits, frequencies)
    n = len(order)
    answers = np.add.outer(range(n), range(n)).ravel() % n
    scores = score_logits(fitted.reshape(-1, n), answers)
    return amplitudes, {
        "variance explained": explained,
        **{f"fit's {k}": scores[k] for k in scores},
    }


amplitudes, fits = {}, {}
for task, run in runs.items():
    amplitudes[task], fits[task] = fit(run.model, orders[task], keys[task])
spare = [k for k in range(1, q // 2) if k not in ks]
others = np.random.default_rng(0).choice(spare, len(ks), replace=False)
_, fits["control: other frequencies"] = fit(model, order, others)
_, fits["control: integer order"] = fit(model, np.arange(p), ks)
_, fits["control: untrained"] = fit(runs["multiplication"].model_at(0), order, ks)
fits = pd.DataFrame(fits).T
fits.map("{:.3g}".format)

# %% [markdown]
# Nanda et al. report 95% of the variance for addition. Judge the controls by that column and by the
# loss, not by accuracy: *any* few cosines with positive amplitudes peak at the right answer,
# however faint they are.
#
# A fit can be right on every pair and still leave much of the variance. What is the rest? Let each
# candidate answer have a gain and an offset of its own, and follow both fits through training.

# %%
run, rest = runs["multiplication"], {}
for epoch in [e for e in run.snapshot_epochs if e >= run.grok_epoch][-7::2]:
    logits = on_clock(run.model_at(epoch), order, "logits")[:, :, order]
    logits -= logits.mean(-1, keepdims=True)
    _, fitted, plain = fit_cosines(logits, ks)
    gain, offset = gains_and_offsets(logits, fitted)
    freer = variance_explained(logits, gain * fitted + offset)
    rest[epoch] = [plain, freer, np.corrcoef(gain, offset)[0, 1]]
rest = pd.DataFrame(rest, ["cosines alone", "with gains and offsets", "their correlation"]).T
rest.rename_axis("epoch").round(2)

# %% [markdown]
# In the bundled run the answers drift apart as training goes on. One with a higher gain has a lower
# offset, so it still wins just when it should, and the loss has no reason to mend the difference.
# We suspect the loss spikes of notebook 01, but have not shown it. The addition run has none, since
# its "exact" loss does not round to zero; but it is also another task, and stopped far sooner.
#
# Here is one input's logits. Move the epoch back to see the waves appear.

# %%
models = {task: {e: run.model_at(e) for e in run.snapshot_epochs} for task, run in runs.items()}


def show_logits(task, a, b, epoch):
    order, epoch = orders[task], max(e for e in models[task] if e <= epoch)
    logits = as_array(models[task][epoch](torch.tensor([[a, b, p]]))[0, -1])[order]
    total = (position(a, order) + position(b, order)) % len(order)
    figure = clock.logit_bars(logits, total, keys[task], order)
    return figure.update_layout(title=f"Epoch {epoch:,}. {figure.layout.title.text}")


epochs = runs["multiplication"].snapshot_epochs
slider = ipywidgets.SelectionSlider(options=epochs, value=epochs[-1])
plots.explore(show_logits, **chooser(), epoch=slider)

# %% [markdown]
# ## Why several frequencies?
#
# One cosine is nearly as high at many wrong answers as at the right one. Think of each frequency as
# an arrow, a **phasor**, at the angle ω(α+β−γ). Only at the right answer do they all point the same
# way. Switch some off, and watch the lead shrink.


# %%
def show_interference(task, miss, **on):
    pairs = zip(keys[task], amplitudes[task], on.values(), strict=False)
    chosen = {k: amplitude for k, amplitude, is_on in pairs if is_on}
    figure = clock.interference(chosen, miss, len(orders[task]))
    return figure.update_layout(title=f"k = {list(chosen)}. {figure.layout.title.text}")


switches = {f"key {i + 1}": ipywidgets.Checkbox(True) for i in range(most)}
miss = ipywidgets.IntSlider(5, 0, q - 1)
plots.explore(show_interference, task=chooser()["task"], miss=miss, **switches)

# %% [markdown]
# ## The algorithm, with no network


# %%
def multiply(a, b, p, frequencies):
    residues = np.array([pow(primitive_root(p), x, p) for x in range(p - 1)])
    angle = np.zeros((p, len(frequencies)))
    angle[residues] = 2 * np.pi * np.outer(range(p - 1), frequencies) / (p - 1)
    cos, sin = np.cos(angle), np.sin(angle)  # 1. the embedding
    cos_a, sin_a, cos_b, sin_b = cos[a], sin[a], cos[b], sin[b]  # 2. attention
    cos_sum = cos_a * cos_b - sin_a * sin_b  # 3. the MLP
    sin_sum = sin_a * cos_b + cos_a * sin_b
    logits = cos_sum @ cos[1:].T + sin_sum @ sin[1:].T  # 4. the logits, for c = 1..p−1
    return 1 + logits.argmax(-1)


every_a, every_b = np.mgrid[1:p, 1:p]
right = multiply(every_a, every_b, p, ks) == every_a * every_b % p
print(f"With k = {ks}, it gets {right.sum():,} of {right.size:,} products right.")

# %% [markdown]
# Any frequencies would do, so long as no factor divides them all and q. So this shows that the
# algorithm works; the fits above are the evidence that the model follows it.
#
# ## Checks

# %%
assert embedding_fit > 0.8
assert (read_offs["variance explained"].groupby("task").median() > 0.6).all()
explained = fits["variance explained"]
assert explained.iloc[:2].min() > 10 * explained.iloc[2:].max() and rest.iloc[-1, 1] > 0.6
assert (fits["fit's accuracy"].iloc[:2] == 1).all() and right.all()

# %% [markdown]
# ## What this does not show
#
# A good fit is still a correlation; the next notebook intervenes. Nor have we divided the work of
# forming products between attention and the ReLUs.
#
# ## Exercises
#
# 1. In exact arithmetic, which single frequencies are enough for `multiply`?
# 2. How much of the logits' variance is cos and sin of ω(α+β), if each candidate may weight them as
#    it likes? `waves_in_sum` extracts that part. Why can it not be less than our fit's share?

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 1
for k in range(1, 8):  # those that share no factor with q; for the others, candidates tie
    works = (multiply(every_a, every_b, p, [k]) == every_a * every_b % p).all()
    assert works == (np.gcd(k, q) == 1)

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 2
logits = on_clock(model, order, "logits")[:, :, order]
logits -= logits.mean(-1, keepdims=True)
freer = variance_explained(logits, waves_in_sum(logits, ks))  # our fit is one such weighting
assert freer >= fits["variance explained"]["multiplication"]

# %% [markdown]
# Next: [06 · Does the model need the clock?](06_ablations.ipynb)
