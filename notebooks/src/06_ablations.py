# %% [markdown]
# # 06 · Does the model need the clock?
#
# Yes. With only its key frequencies it still multiplies, and without them it falls to chance. Turn
# the clock by hand, and its answer moves just as the theory predicts.
#
# *Runs in about 25 seconds.*

# %%
from importlib.util import find_spec

if not find_spec("dlclock_helpers"):
    raise ModuleNotFoundError("First run: %pip install PATH, with the project's folder or wheel.")

from itertools import combinations

import ipywidgets
import numpy as np
import pandas as pd
import plotly.express as px

from dlclock_helpers import plots, settings
from dlclock_helpers.analysis import tuning_table
from dlclock_helpers.circuit import fit_cosines, gains_and_offsets, waves_in_sum
from dlclock_helpers.config import PAPER
from dlclock_helpers.fourier import as_array, frequency_norms, keep_frequencies
from dlclock_helpers.groups import discrete_log, powers, primitive_root
from dlclock_helpers.interventions import (
    Edit,
    edited_logits,
    filter_rows,
    freeze_attention,
    remove_heads,
    remove_neurons,
    score,
    score_logits,
    set_at_equals,
    set_embedding,
)
from dlclock_helpers.metrics import gini, key_frequencies, top_frequencies
from dlclock_helpers.model import NEURONS, activations
from dlclock_helpers.runs import series_run

p, seed = settings.prime(), None  # change either, and our QUICK recipe trains a model for you

plots.use_style()
run = series_run(p, seed)
model, q, g, order = run.model, p - 1, primitive_root(p), powers(p)
run

# %% [markdown]
# ## An ablation, by hand
#
# To **ablate** a part is to take it away and see what breaks. Mix two waves, drop one, and the
# other is left untouched:

# %%
slow, fast = np.cos(2 * np.pi * np.outer([1, 3], range(6)) / 6)
print((slow + fast).round(2), "→", filter_rows(slow + fast, range(6), [3], keep=False).round(2))

# %% [markdown]
# We do the same inside the model. An `Edit` changes what passes a hook, for one call only; the
# weights are never touched. Single edits use the whole test set; scans and repeated draws use a
# random part of it.

# %%
table = as_array(model.W_E[:p])
norms = frequency_norms(table[order])
keys = key_frequencies(norms)


def test(*edits, pairs=None):
    return score(model, run.test_tokens[:pairs], run.test_labels[:pairs], *edits)


def embedding(frequencies, keep, order=order):
    return set_embedding(filter_rows(table, order, frequencies, keep=keep))


def show(results):
    formats = {"loss": "{:.2g}".format, "accuracy": "{:.1%}".format}
    return pd.DataFrame(results).T.transform(formats)


SCAN, untouched = 500, test()
print(f"Key frequencies: {keys}. Chance is {1 / q:.1%}. Scans use {SCAN} test pairs.")

# %% [markdown]
# ## Only the keys, and all but the keys
#
# We filter at three depths. In the embedding the waves run over α. In the neurons they run over
# (α, β), and we take each key's block from notebook 03. In the logits we take the waves in
# α + β, as Nanda et al. (2023) do.

# %%
neurons = activations(model, NEURONS)
on_clock = neurons[np.ix_(order, order)]
mean = on_clock.mean((0, 1))
blocks = np.zeros_like(on_clock)
for k in keys:
    keep_k = keep_frequencies(np.eye(q, dtype=np.float32), [k])  # filtering, as a matrix
    blocks += np.tensordot(keep_k, keep_k @ (on_clock - mean), 1)  # along β, then along α


def in_neurons(keep):
    edited = neurons.copy()
    edited[np.ix_(order, order)] = mean + blocks if keep else on_clock - blocks
    return set_at_equals(NEURONS, edited)


def split_logits(model):
    """The logits over (α, β), and their part that is key waves in α + β."""
    logits = activations(model, "logits")[np.ix_(order, order)]
    return logits, waves_in_sum(logits, keys)


def in_logits(keep):
    (logits, clock), edited = split_logits(model), np.zeros((p, p, p), np.float32)
    edited[np.ix_(order, order)] = logits.mean((0, 1)) + clock if keep else logits - clock
    return set_at_equals("unembed.hook_out", edited)


# %%
places = {
    "embedding": lambda keep: embedding(keys, keep),
    "neurons": in_neurons,
    "logits": in_logits,
}
main = {("untouched", ""): untouched}
for place, edit in places.items():
    main[place, "only the keys"], main[place, "without them"] = test(edit(True)), test(edit(False))
show(main)

# %% [markdown]
# There is another way to filter the logits: along the answers, γ. In the bundled run it does *not*
# keep the accuracy. Notebook 05 found a gain and an offset for each answer, which balance each
# other; they are not key waves, so this filter upsets the balance. If that is the reason, undoing
# them first should bring most of the accuracy back.

# %%
logits = activations(model, "logits")[np.ix_(order, order, order)]
logits -= logits.mean(-1, keepdims=True)
_, fitted, _ = fit_cosines(logits, keys)
gain, offset = np.ones(p), np.zeros(p)
gain[order], offset[order] = gains_and_offsets(logits, fitted)
matrix = filter_rows(np.eye(p), order, keys, keep=True)


def along_answers(gain, offset):
    def change(x, tokens):
        centred = as_array(x - x[..., 1:].mean(-1, keepdim=True))
        return x.new_tensor((centred - offset) / gain @ matrix.T)

    return Edit("unembed.hook_out", change)


undone = {
    "only the keys along γ": (1, 0),
    "the same, with gains and offsets undone": (gain, offset),
}
show({name: test(along_answers(*x)) for name, x in undone.items()})

# %% [markdown]
# ## Controls
#
# Perhaps any damage of that size would do. We remove, or keep, three other things in the embedding:
# as many random frequencies; as many of the largest *additive* frequencies; and a random subspace
# of the same dimension. The last is scaled up so that it has the same norm as the keys' part.

# %%
rng = np.random.default_rng(0)
key_part = keep_frequencies(table[order], keys, constant=False)
centre, dimension = table[order].mean(0), sum(1 if 2 * k == q else 2 for k in keys)
spare = [k for k in range(1, q // 2 + 1) if k not in keys]
additive = top_frequencies(frequency_norms(table), len(keys))


def random_subspace(keep):
    basis, _ = np.linalg.qr(rng.normal(size=(table.shape[1], dimension)))
    part = (table - centre) @ basis @ basis.T
    part *= np.linalg.norm(key_part) / np.linalg.norm(part[order])
    return set_embedding(centre + part if keep else table - part)


def random_frequencies(keep):
    return embedding(rng.choice(spare, len(keys), replace=False), keep)


controls = {}
for keep, name in ((True, "only"), (False, "without")):
    controls[name, "the key frequencies"] = test(embedding(keys, keep))
    controls[name, "the top additive frequencies"] = test(embedding(additive, keep, np.arange(p)))
    for label, draw in (("frequencies", random_frequencies), ("subspace", random_subspace)):
        draws = pd.DataFrame([test(draw(keep), pairs=SCAN) for _ in range(10)])
        controls[name, f"random {label} (mean of 10)"] = dict(draws.mean())
show(controls)

# %% [markdown]
# Only the keys are enough by themselves. Removing the additive frequencies does harm, since a Gauss
# sum spreads each key over all of them. The scaled subspace is a random push as large as the keys.
# Both do less harm than removing the keys.
#
# ## One frequency at a time

# %%
singly = pd.DataFrame(
    {"k": k, "kind": "key" if k in keys else "other", **test(embedding([k], False), pairs=SCAN)}
    for k in range(1, q // 2 + 1)
)
px.scatter(
    singly,
    x="k",
    y="loss",
    color="kind",
    log_y=True,
    hover_data=["accuracy"],
    title="Removing one frequency from the embedding",
    labels={"k": "frequency removed", "loss": "test loss (nats)", "kind": ""},
    color_discrete_map={"key": plots.BASIS["multiplicative"], "other": plots.GREY},
).update_yaxes(exponentformat="power")

# %% [markdown]
# ## Every combination of the keys
#
# Keep only some of the keys. If they all share a factor d with q, then answers q/d apart on the
# clock look the same, and the accuracy cannot be much above 1/d.

# %%
subsets = pd.DataFrame(
    {"kept": str(list(some)), "gcd": int(np.gcd.reduce([q, *some]))}
    | test(embedding(some, True), pairs=SCAN)
    for size in range(len(keys) + 1)
    for some in combinations(keys, size)
)
figure = px.bar(
    subsets, x="kept", y="accuracy", hover_data=["loss"], title="Keeping some of the keys"
)
ceiling = {"mode": "markers", "marker": {"symbol": "line-ew-open", "size": 14, "color": "black"}}
figure.add_scatter(x=subsets.kept, y=1 / subsets.gcd, name="ceiling, 1/gcd", **ceiling)
figure.update_xaxes(title="frequencies kept").update_yaxes(title="test accuracy", tickformat=".0%")

# %% [markdown]
# ## Heads, clusters and attention
#
# A cluster is all the neurons whose best frequency is one key. Its control is as many neurons
# chosen at random, which takes a little from every frequency.

# %%
parts = {f"without head {h}": test(remove_heads([h])) for h in range(model.cfg.n_heads)}
best = tuning_table(neurons, p).multiplicative_frequency
for k in sorted(set(keys) & set(best)):
    cluster = best.index[best == k]
    parts[f"without cluster {k} ({len(cluster)} neurons)"] = test(remove_neurons(cluster))
    chance_cluster = rng.choice(len(best), len(cluster), replace=False)
    parts[f"control for cluster {k}"] = test(remove_neurons(chance_cluster))
usual = activations(model, "blocks.0.attn.hook_pattern", run.train_tokens).mean(0)
parts["attention frozen at its mean"] = test(freeze_attention(usual))
show(parts)

# %% [markdown]
# In the bundled run, freezing attention costs accuracy, although a and b still reach "=". That
# suggests that attention does part of the computing, and is more than routing.
#
# ## Steering
#
# Breaking a model is easy. A sharper test is to make it give a *chosen* wrong answer. Turn a's hand
# by ω·δ on every key clock, and leave the rest of its embedding alone. The model should now take
# log a to be α + δ, and answer a·b·g^δ. The control turns every *other* frequency instead.


# %%
def steer(delta, frequencies, position=0):
    waves = np.fft.rfft(table[order], axis=0)
    for k in frequencies:
        waves[k] *= np.exp(2j * np.pi * k * delta / q)  # a turn by ω·δ
    turned = table.copy()
    turned[order] = np.fft.irfft(waves, q, axis=0)
    return set_embedding(turned, [position])


def success(delta, frequencies):
    some = rng.permutation(len(run.test_labels))[: SCAN // 2]
    target = run.test_labels[some] * pow(g, delta, p) % p
    return score(model, run.test_tokens[some], target, steer(delta, frequencies))["accuracy"]


turns = {"key frequencies": keys, "all the others": spare}
steering = pd.DataFrame({n: {d: success(d, k) for d in range(1, q)} for n, k in turns.items()})
print("Success over every δ:", ", ".join(f"{n} {x:.1%}" for n, x in steering.mean().items()))
px.line(
    steering,
    title="How often the model answers a·b·g^δ",
    labels={"index": "δ", "value": "success rate", "variable": "turned"},
    color_discrete_sequence=[plots.BASIS["multiplicative"], plots.GREY],
).update_yaxes(tickformat=".0%")

# %% [markdown]
# Try it yourself.


# %%
def show_steering(a, b, delta):
    logits = edited_logits(model, [[a, b, p]], steer(delta, keys))[0]
    title = (
        f"{a}·{b}·{g}^{delta} = {a * b * pow(g, delta, p) % p}; the model says {logits.argmax()}"
    )
    labels = {"x": "answer c", "y": "probability"}
    return px.bar(x=range(p), y=as_array(logits.softmax(0)), title=title, labels=labels, height=300)


start = {"a": 7, "b": 15, "delta": 1}
plots.explore(show_steering, **{k: ipywidgets.IntSlider(v, 1, q) for k, v in start.items()})

# %% [markdown]
# ## The clock forms before the model groks
#
# Nanda et al. measure hidden progress with two losses. The **restricted loss** keeps only the
# logits' mean and their waves in α + β at the final keys: it asks how good the clock is by itself.
# (The waves are fitted over all pairs, so memory alone lowers it a little below a blind guess, ln
# q.) The **excluded loss** removes those waves and is scored on the training set: it asks how well
# memory does by itself.

# %%
train_at, test_at = (discrete_log(t[:, :2], p).T for t in (run.train_tokens, run.test_tokens))
progress = run.history.set_index("epoch").loc[run.snapshot_epochs]
for epoch in progress.index:
    then = run.model_at(epoch)
    logits, clock = split_logits(then)
    restricted = score_logits((logits.mean((0, 1)) + clock)[*test_at], run.test_labels)
    excluded = score_logits((logits - clock)[*train_at], run.train_labels)
    progress.loc[epoch, ["restricted", "excluded"]] = restricted["loss"], excluded["loss"]
    progress.loc[epoch, "gini"] = gini(frequency_norms(then.W_E[order]))

# %% [markdown]
# We divide training from the data. **Memorisation** ends at 99% training accuracy. **Circuit
# formation** lasts while the test accuracy is under 50%. **Clean-up** is what follows.

# %%
halfway = int(run.history.epoch[run.history.test_accuracy >= 0.5].iloc[0])
shown = progress.loc[: 2.5 * run.grok_epoch]
figure = plots.panels(
    "Three phases", ["", "", ""], 3, shared_xaxes=True, row_heights=[3, 1, 1], vertical_spacing=0.04
)
rows = {
    "train_loss": 1,
    "test_loss": 1,
    "excluded": 1,
    "restricted": 1,
    "gini": 2,
    "weight_norm": 3,
}
for column, row in rows.items():
    style = {"showlegend": True} if row == 1 else {"showlegend": False, "line_color": "black"}
    name = column.removesuffix("_loss")
    figure.add_scatter(x=shown.index, y=shown[column], name=name, row=row, col=1, **style)
for row, name in enumerate(["loss (nats)", "Gini", "weight norm"], 1):
    figure.update_yaxes(title=name, row=row)
for epoch, name in ((run.memorise_epoch, "circuit formation"), (halfway, "clean-up")):
    figure.add_vline(epoch, line={"dash": "dot", "color": plots.GREY})
    figure.add_annotation(
        x=epoch, y=1.05, yref="paper", text=f"{name} →", showarrow=False, xanchor="left"
    )
figure.update_yaxes(type="log", exponentformat="power", row=1)
figure.update_xaxes(title="epoch", row=3).update_layout(height=640)

# %% [markdown]
# The restricted loss falls before the test loss does, while the excluded loss climbs: the model is
# moving its training answers from memory to the clock. Grokking is the moment when what is left of
# the memory stops drowning the clock out. (Where the training loss jumps about, snapshots have
# fallen at different points of its spikes.)
#
# ## Checks

# %%
bar = 0.99 if run.config == PAPER else 0.9  # a QUICK run is short, and some are less clean
for place in places:
    assert main[place, "only the keys"]["accuracy"] > bar, place
    assert main[place, "without them"]["accuracy"] < 0.1, place
accuracy = pd.DataFrame(controls).T.accuracy
assert accuracy["only"].idxmax() == accuracy["without"].idxmin() == "the key frequencies"
assert steering["key frequencies"].mean() > 0.95 and steering["all the others"].mean() < 0.05
assert (subsets.accuracy < 1 / subsets.gcd + 0.1).all()
before = progress.loc[:halfway].iloc[-1]  # the clock is ahead of the model, and of a guess
assert before.restricted < min(before.test_loss, np.log(q))
assert before.excluded > progress.excluded.min() and progress.excluded.iloc[-1] > 0.9 * np.log(q)
assert test() == untouched  # after all that, the model is as it was

# %% [markdown]
# ## What this does not show
#
# That a part is *useless* when removing it costs nothing: others may cover for it. And a filtered
# activation is one the model never meets, so harm can mean surprise as well as need; that is why
# steering is the stronger evidence. All this is one model. The next notebook looks at hundreds.
#
# ## Exercises
#
# 1. Turn a's hands by δ and b's by −δ. What should the model answer?
# 2. Make the model *divide*, with no training, by editing b's embedding alone.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 1
both = steer(5, keys), steer(-5, keys, position=1)
assert test(*both, pairs=SCAN)["accuracy"] > bar**2  # a·b: the turns cancel

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 2
mirrored = table.copy()  # log(1/b) = −β, so run b's key clocks backwards
mirrored[order] += key_part[-np.arange(q)] - key_part
quotients = [a * pow(b, -1, p) % p for a, b, _ in run.test_tokens.tolist()]
assert score(model, run.test_tokens, quotients, set_embedding(mirrored, [1]))["accuracy"] > 0.95

# %% [markdown]
# Next: [07 · Does every run find the clock?](07_primes_and_seeds.ipynb)
