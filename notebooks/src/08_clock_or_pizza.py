# %% [markdown]
# # 08 · Is the Clock the only way to multiply?
#
# No. The paper's model is a Clock, but with constant attention its circles work as Pizzas, the
# other known algorithm, although the whole model seldom passes the strict test for one.
#
# *Runs in about 30 seconds, which includes training two small models.*

# %%
from importlib.util import find_spec

if not find_spec("dlclock_helpers"):
    raise ModuleNotFoundError("First run: %pip install PATH, with the project's folder or wheel.")

from itertools import product

import numpy as np
import pandas as pd
import plotly.express as px
import torch

from dlclock_helpers import pizza, plots, settings
from dlclock_helpers.analysis import compare_bases, spectra
from dlclock_helpers.fourier import frequency_norms
from dlclock_helpers.groups import powers, to_log_order
from dlclock_helpers.metrics import key_frequencies
from dlclock_helpers.record import GROKKED
from dlclock_helpers.runs import cached_run, series_run
from dlclock_helpers.survey import wilson_interval
from dlclock_helpers.sweeps import load_table, sweep

p, seed = settings.prime(), None  # change either, and our QUICK recipe trains a model for you

plots.use_style()
run = series_run(p, seed)
q = p - 1
run

# %% [markdown]
# ## Two ways to add on a circle
#
# Zhong et al. (2023) found two algorithms for modular *addition*. Both put a at the angle ωα on a
# circle, and b at ωβ. The **Clock** multiplies the two points, as complex numbers, which adds their
# angles. The **Pizza** only averages them. The midpoint is at half the summed angle, so all pairs
# with one answer land on one cut through the centre, and the MLP reads off which cut.
#
# Here is that cut for multiplication mod 13, with the residues in log order. Move the slider.

# %%
spot = dict(zip(powers(13), np.exp(2j * np.pi * np.arange(12) / 12), strict=True))
rim, frames = np.array(list(spot.values())), {}
for c in spot:
    ends = np.array([[spot[a], spot[b], np.nan] for a in spot for b in spot if a * b % 13 == c])
    middles, chords = ends[:, :2].mean(1), ends.ravel()
    figure = px.scatter(
        x=rim.real, y=rim.imag, text=list(spot), title=f"Pairs with a·b = {c} mod 13"
    )
    figure.update_traces(textposition="top center", marker_color=plots.BASIS["multiplicative"])
    figure.add_scatter(x=chords.real, y=chords.imag, line_color=plots.GREY, name="a to b")
    figure.add_scatter(x=middles.real, y=middles.imag, mode="markers", marker_size=11)
    figure.update_traces(name="midpoints", marker_color=plots.PALETTE[2], selector=2)
    figure.update_xaxes(title="cos ωα").update_yaxes(title="sin ωα", scaleanchor="x")
    frames[c] = figure.update_layout(height=460, yaxis_range=[-1.25, 1.25])
plots.add_frames(frames, "a·b = ")

# %% [markdown]
# The midpoint is |cos(ωd/2)| from the centre, where d = α − β. So the two algorithms differ by
# one factor:
#
# - Clock: logit(c) = Σ cos(ω(α + β − γ))
# - Pizza: logit(c) = Σ |cos(ωd/2)| · cos(ω(α + β − γ))
#
# We build each exactly, as a table of embeddings and a function from two of its rows to logits.


# %%
def multiply(a, b):
    return a * b


def average(a, b):
    middle = (a + b) / 2
    return middle**2 / middle.abs().clamp(min=1e-12)  # twice the angle, at the same distance


def exact_model(combine, n, frequencies):
    angles = torch.tensor(2 * np.pi * np.outer(range(n), frequencies) / n)
    circles = torch.exp(1j * angles)
    radii = 1 / torch.arange(1, len(frequencies) + 1)  # unequal, so that an SVD tells them apart

    def forward(pairs):
        a, b = (torch.complex(*pairs.chunk(2, dim=-1)) / radii).unbind(1)
        return (combine(a, b) @ circles.conj().T).real

    return torch.cat([radii * circles.real, radii * circles.imag], dim=1), forward


models = {
    "exact Clock": exact_model(multiply, q, [1, 3, 4]),
    "exact Pizza": exact_model(average, q, [1, 3, 4]),
    "our model": pizza.on_the_clock(run.model),
}
logits = {name: pizza.logit_grid(*model) for name, model in models.items()}  # [α, β, γ]
right = {name: pizza.right_logits(grid) for name, grid in logits.items()}
plots.heatmaps(
    {name: grid / grid.max() for name, grid in right.items()},
    "The right answer's logit: a Pizza has upright stripes",
    axes=[("α", "d = α − β")],
    colour="logit / largest",
    colorscale=plots.SIGNED,
).update_coloraxes(cmin=-1, cmax=1)

# %% [markdown]
# ## Telling them apart
#
# The first three metrics are Zhong et al.'s, with logarithms in place of residues.
#
# - **Gradient symmetricity** is the mean cosine between a logit's gradients with respect to a's
#   embedding and to b's. A Pizza sees only their sum, so it scores 1.
# - **Distance irrelevance** is the right logit's standard deviation down a column of the figure,
#   on average, over its standard deviation in the whole square. Upright stripes score 0.
# - **Circularity** is the share of energy at the best frequency, averaged over the embedding's
#   first four principal components. They call 99.5% circular, and classify only those models.
# - The **dip** is our number for their circle isolation. Keep only the strongest circle in the
#   embedding, and fit its wave's amplitude by u + v·|cos(ωd/2)|. The dip is v / (u + v):
#   1 if the wave vanishes at opposite points, 0 if it is level, and negative if it grows there.

# %%
scores = pd.DataFrame({name: pizza.pizza_metrics(*model) for name, model in models.items()}).T
untrained = pizza.on_the_clock(run.model_at(0))
scores.loc["untrained (control)"] = pizza.pizza_metrics(*untrained) | {"dip": np.nan}  # no wave
scores.loc["Zhong et al.'s Clock, as published"] = [0.334, 0.85, np.nan, np.nan]
scores.loc["Zhong et al.'s Pizza, as published"] = [0.994, 0.17, np.nan, np.nan]
scores.round(3)

# %% [markdown]
# An exact Clock has no distance irrelevance: its right logit is constant, which gives 0/0. In a
# trained Clock the metric describes the imperfections. And an untrained model attends almost
# uniformly, so its gradients are a Pizza's: a score means nothing until the model has grokked.
#
# Our rule for a grokked model: it is a **Pizza** if its gradient symmetricity is at least 0.98 and
# its distance irrelevance is under 0.4. It is a **Clock** if they are under 0.98 and over 0.6.
# Anything else is **between**.


# %%
def verdict(row):
    if row.gradient_symmetricity >= 0.98:
        return "Pizza" if row.distance_irrelevance < 0.4 else "between"
    return "Clock" if row.distance_irrelevance > 0.6 else "between"


ours = scores.loc["our model"]
print(f"By this rule our model is: {verdict(ours)}. Its dip is {ours.dip:.2f}.")
centred = logits["our model"] - logits["our model"].mean(2, keepdims=True)  # the same softmax
print(f"With centred logits its distance irrelevance is {pizza.distance_irrelevance(centred):.2f}.")
print(f"It is {'' if ours.circularity >= 0.995 else 'not '}circular by Zhong et al.'s 99.5%.")

# %% [markdown]
# ## A pure Pizza cannot multiply
#
# Addition mod p has an odd number of hours. Multiplication has q = p − 1, which is even, so a and
# −a are exactly opposite: d = q/2. There every odd frequency's midpoint is the centre, and says
# nothing. The even frequencies cannot tell c from −c. So the Pizza's formula ties on every pair
# (a, −a), whichever frequencies it uses. The control is the same Pizza on addition's odd clock.


# %%
def failures(grid):
    """Where the right logit is not the only largest, at index [α, d]."""
    alpha, d = np.indices(grid.shape[:2])
    runner_up = np.sort(grid)[alpha, (alpha - d) % len(grid), -2]
    return pizza.right_logits(grid) <= runner_up + 1e-9


every = range(1, q // 2 + 1)
failed = {
    "Clock": failures(logits["exact Clock"]),
    "Pizza": failures(logits["exact Pizza"]),
    "Pizza, every frequency": failures(pizza.logit_grid(*exact_model(average, q, every))),
    "Pizza, addition": failures(pizza.logit_grid(*exact_model(average, p, [1, 3, 4]))),
}
for name, fails in failed.items():
    where = np.flatnonzero(fails.any(0)).tolist()
    print(
        f"{name}: fails on {fails.sum()} of {fails.size:,} pairs", f"at d = {where}" * bool(where)
    )

# %% [markdown]
# ## From constant to learned attention
#
# Zhong et al. moved between the algorithms with an **attention rate** r. We attend with r times the
# learned pattern plus 1 − r times a uniform one. They blend with a pattern of all ones, and their
# main models have no "=" token, so our rates are not theirs.
#
# `QUICK` often stalls at r = 0, so these runs use 60% of the pairs and weight decay 1. The MLP is
# four times as wide as the model. The controls are addition, and runs five times as long.

# %%
small = min(p, 59)
if p == settings.FULL_SIZE:
    print("Reading the bundled table. Regenerate it: python scripts/bundle_tables.py pizza")
    runs = load_table("pizza")
else:
    print("Training a small sweep, with no controls. At full size this reads a bundled table.")
    cells = product((32, 64), (0, 0.2, 1), (10, 11))  # width, attention rate, seed
    configs = [pizza.pizza_config(*cell, p=small) for cell in cells]
    runs = sweep(configs, measure=pizza.measure_pizza)

grokked = runs.test_accuracy >= GROKKED
runs["verdict"] = runs.apply(verdict, axis=1).where(grokked, "did not grok")
on_map = (runs.task == "multiplication") & (runs.epochs == runs.epochs.min())
print(f"{len(runs)} runs at p = {runs.p[0]}, of which these {(~grokked).sum()} did not grok:")
columns = ["d_model", "attention_rate", "seed", "test_accuracy", "distance_irrelevance", "keys_5x"]
runs.loc[~grokked, columns].round(4)

# %%
metrics = ["gradient_symmetricity", "distance_irrelevance", "dip"]
medians = runs[on_map & grokked].groupby(["d_model", "attention_rate"])[metrics].median()
names = [metric.replace("_", " ") for metric in metrics]
figure = plots.panels("The phase diagram: medians over the seeds that grokked", names)
for col, metric in enumerate(metrics, 1):
    z = medians[metric].unstack()
    labels = {"x": z.columns, "y": z.index, "texttemplate": "%{z:.2f}", "textfont_size": 10}
    figure.add_heatmap(z=z, coloraxis="coloraxis", name="", row=1, col=col, **labels)
figure.update_xaxes(title="attention rate", type="category", showgrid=False)
figure.update_yaxes(type="category", showgrid=False).update_yaxes(title="d_model", col=1)
scale = {"colorscale": plots.SIGNED, "cmid": 0, "showscale": False}
figure.update_layout(coloraxis=scale, height=320)

# %% [markdown]
# From right to left the gradients line up and the dip opens. Be careful with the first column: at
# r = 0 the model sees only the sum of the embeddings, so its symmetricity *must* be 1, and a lone
# circle has nothing to go on at opposite points. The evidence is in the other columns, and in the
# distance irrelevance, which the architecture does not fix. Here is every run that grokked.

# %%
labels = {name: name.replace("_", " ") for name in [*metrics, "attention_rate"]}
figure = px.scatter(
    runs[on_map & grokked],
    *metrics[:2],
    color="attention_rate",
    hover_data=["d_model", "seed", "circularity", "dip", "keys_5x"],
    labels=labels,
    title="A slope from Clock towards Pizza, not two clusters",
)
known = scores.iloc[[2, 4, 5]].set_axis(["our model", "Zhong's Clock", "Zhong's Pizza"])
star = {"symbol": "star", "size": 14, "color": plots.PALETTE[2]}
text = {"text": known.index, "mode": "markers+text", "textposition": "bottom left"}
figure.add_scatter(x=known[metrics[0]], y=known[metrics[1]], marker=star, showlegend=False, **text)
figure.add_hline(0.4, line={"dash": "dot", "color": plots.GREY})
figure.add_vline(0.98, line={"dash": "dot", "color": plots.GREY}).update_yaxes(range=[0, 1.05])

# %%
constant = runs[on_map & grokked & (runs.attention_rate == 0)]
learned = runs[on_map & grokked & (runs.attention_rate == 1)]
for name, part, kind in (("constant", constant, "Pizza"), ("learned", learned, "Clock")):
    count = (part.verdict == kind).sum()
    low, high = wilson_interval(count, len(part))
    print(f"With {name} attention, {count} of {len(part)} grokked runs: {kind}", end=" ")
    print(f"(95% interval {low:.0%} to {high:.0%}).")
print(f"Yet in {(learned.dip > 0.5).sum()} of the latter the strongest circle has a dip over 0.5.")
circular = runs[grokked & (runs.circularity >= 0.995)]
print(f"Circular runs: {len(circular)}. Pizzas among them: {(circular.verdict == 'Pizza').sum()}.")
pd.crosstab([runs.task, runs.epochs, runs.attention_rate], runs.verdict)

# %% [markdown]
# So in the bundled sweep a Pizza by the strict rule is rare. It is rare for addition too, so
# multiplication is not the reason. In the bundled sweep, training five times as long gave none, and
# the one Pizza for multiplication only just passes. A pure Pizza also ties on 1 pair in q, so the
# 99% bar may exclude the purest ones. And a verdict describes a whole model: a Clock can hold a
# circle that, left alone, fades like a Pizza.
#
# ## How a Pizza gets round opposite pairs
#
# Most constant-attention models grok, although a pure Pizza cannot. Zhong et al. saw that each
# Pizza comes with an *accompanying* circle at twice the frequency, on which opposite points
# coincide. We train the first seed of the sweep at both ends, and follow each wave's amplitude as a
# and b move apart. Choose a circle with the slider.

# %%
ends, waves = {}, {}
for name, rate in (("constant", 0), ("learned", 1)):
    trained = cached_run(pizza.pizza_config(64, rate, 10, p=small, snapshots=0))
    table, forward = ends[name] = pizza.on_the_clock(trained.model)
    sizes = pizza.wave_amplitudes(pizza.logit_grid(table, forward)).mean(1)
    waves[name] = (np.flatnonzero(sizes > 0.05 * sizes.max()) + 1).tolist()
    print(f"{name} attention: test accuracy {trained.test_accuracy:.1%},", end=" ")
    print(f"embedding keys {key_frequencies(frequency_norms(table))}, logit waves {waves[name]}")
n = small - 1


def double(k):
    return min(2 * k, n - 2 * k)


def with_only(name, frequencies):
    table, forward = ends[name]
    return pizza.logit_grid(pizza.isolate(table, frequencies), forward)


# %%
frames, misfits = {}, {}
circles = [(name, k) for name in ends for k in waves[name] if 2 * k < n]
for name, k in circles:
    angle = np.abs(np.angle(np.exp(2j * np.pi * k * np.arange(n) / n), deg=True)).round(6)
    kept = {"alone": [k], "with its double": [k, double(k)]}
    curves = {key: pizza.wave_amplitudes(with_only(name, ks))[k - 1] for key, ks in kept.items()}
    shape = np.cos(np.radians(angle) / 2)
    rivals = {"Clock": 1, "Pizza": shape, "Pizza squared (control)": shape**2}
    alone = curves["alone"] / curves["alone"][0]
    misfits[name, k] = {rival: np.abs(alone - curve).mean() for rival, curve in rivals.items()}
    figure = px.line(
        (pd.DataFrame(curves) / curves["alone"][0]).assign(Pizza=shape).groupby(angle).mean(),
        labels={"index": "angle between a and b (degrees)", "variable": "circle"},
        title=f"{name.capitalize()} attention, circle k = {k}",
        range_y=[-0.1, 1.6],
    )
    figure.update_traces(line={"color": plots.GREY, "dash": "dot"}, selector=2)
    frames[f"{name} {k}"] = figure.update_yaxes(title="amplitude / amplitude alone at 0°")
plots.add_frames(frames, "", start=int(np.argmax([k % 2 for _, k in circles])))  # an odd k

# %% [markdown]
# Constant attention forces a lone circle's curve down to zero, but not its shape: the square of the
# Pizza's curve would get there too. Here is each lone circle's mean distance from the three.

# %%
misfits = pd.DataFrame(misfits).T.rename_axis(["attention", "k"])
misfits.round(3)

# %% [markdown]
# With constant attention the circles have the Pizza's shape. But at full size so do some circles of
# the model with learned attention, so the shape of one circle does not classify a model.
#
# If the doubles are the patch, then an embedding without them should fail on the pairs (a, −a) more
# than on the rest. It should recover when they are put back, and not when all the other frequencies
# are. The model with learned attention should not need them.

# %%
rows = {}
for name, own in waves.items():
    doubles = {double(k) for k in own} - {0, *own}
    others = set(range(1, n // 2 + 1)) - doubles
    for kept, ks in {"waves": own, "+ doubles": [*own, *doubles], "+ all else": others}.items():
        correct = ~failures(with_only(name, ks))
        rows[name, kept] = [correct[:, n // 2].mean(), np.delete(correct, n // 2, 1).mean()]
patch = pd.DataFrame(rows, index=["accuracy on (a, −a)", "accuracy on the rest"]).T
patch.rename_axis(["attention", "embedding"]).round(3)

# %% [markdown]
# ## A third way: every frequency at once
#
# Doshi et al. (2024) wrote down a network that multiplies with no training and no attention. A
# neuron computes (cos(ωα + ψ₁) + cos(ωβ + ψ₂))², and adds cos(ωγ + ψ₁ + ψ₂) times that to logit c.
# Summed over the phases, all that survives is cos(ω(α + β − γ)). Summed over every frequency, that
# is 1 at the product and 0 elsewhere. Three evenly spaced values of each phase make the sum exact.
# One more neuron handles zero.


# %%
def quadratic_mlp(frequencies, phases=(0, 2 * np.pi / 3, 4 * np.pi / 3)):
    """The weights for a, b and c, each [residue, neuron]."""
    k, psi_1, psi_2 = np.array(list(product(frequencies, phases, phases))).T
    angles = 2 * np.pi * np.outer(range(q), k) / q
    weights = np.zeros((3, p, len(k) + 1))
    weights[:, powers(p), :-1] = [np.cos(angles + psi) for psi in (psi_1, psi_2, psi_1 + psi_2)]
    weights[2] *= 2 / len(k)
    weights[:, 0, -1] = 1
    return weights


def outputs(weights):
    W_a, W_b, W_c = weights
    return np.array([(row + W_b) ** 2 @ W_c.T for row in W_a])  # [a, b, c]


products = np.outer(range(p), range(p)) % p
embedding = run.model.W_E[:p]
keys = key_frequencies(frequency_norms(to_log_order(embedding, p)))
mlps = {"every frequency": quadratic_mlp(range(q)), "our model's keys": quadratic_mlp(keys)}
accuracy = {name: (outputs(w).argmax(2) == products).mean() for name, w in mlps.items()}
error = np.abs(outputs(mlps["every frequency"]) - np.eye(p)[products])[1:].max()
for name, w in mlps.items():
    print(f"With {name}: {w.shape[2]:,} neurons, right on {accuracy[name]:.1%} of {p**2:,} pairs.")
print(f"With every frequency and a ≠ 0, the output is one-hot to within {error:.0e}.")

# %% [markdown]
# Furuta et al. (2024) report that trained transformers multiply with all frequencies too.
# The two statements sound alike, and are about different bases. Look at single neurons first.

# %%
W_a = mlps["every frequency"][0]
each = [spectra(W_a[:, 9 * k], p) for k in range(1, q // 2 + 1)]  # nine neurons to a frequency
plots.heatmaps(
    {basis: [neuron[basis] for neuron in each] for basis in plots.BASIS},
    "Doshi et al.'s neurons: each is one multiplicative frequency, and all the additive ones",
    axes=[("neuron's k − 1", "frequency − 1")],
    colour="norm",
)

# %%
tables = {f"MLP with {name}": w[0] for name, w in mlps.items()} | {"our transformer": embedding}
figure = plots.panels(
    "Two meanings of “all frequencies”", [*tables, "", "", ""], rows=2, vertical_spacing=0.12
)
for col, table in enumerate(tables.values(), 1):
    for row, (basis, norms) in enumerate(spectra(table, p).items(), 1):
        style = {"marker_color": plots.BASIS[basis], "marker_line_width": 0, "name": basis}
        figure.add_bar(x=norms.index, y=norms, showlegend=col == 1, row=row, col=col, **style)
figure.update_xaxes(title="frequency k", row=2).update_yaxes(title="norm", col=1)

# %%
ginis = pd.DataFrame({name: compare_bases(table, p).gini for name, table in tables.items()}).T
ginis.add_prefix("Gini, ").round(3)

# %% [markdown]
# Doshi et al.'s network really uses every frequency, and is flat in both bases. Furuta et al. read
# the top row, which is flat for all three: it cannot tell a few clocks from all of them.
#
# ## Checks

# %%
exact = scores.loc[["exact Clock", "exact Pizza"]]
assert np.allclose(exact.dip, [0, 1], atol=1e-6) and np.allclose(exact.circularity, 1)
assert np.allclose(exact.gradient_symmetricity, [0, 1], atol=0.1)
assert np.allclose(exact.distance_irrelevance, [np.nan, 0], atol=1e-6, equal_nan=True)
assert not failed["Clock"].any() and not failed["Pizza, addition"].any()
assert failed["Pizza, every frequency"][:, q // 2].all() and failed["Pizza"].sum() == q

assert run.test_accuracy >= GROKKED and verdict(ours) == "Clock"
assert constant.distance_irrelevance.median() < learned.distance_irrelevance.median()
assert constant.dip.median() > 0.5 > learned.dip.median()
assert misfits.loc["constant"].mean().idxmin() == "Pizza"
opposite = patch["accuracy on (a, −a)"]
assert opposite["constant", "+ doubles"] > opposite["constant", "+ all else"]

assert error < 1e-9 and accuracy["every frequency"] == accuracy["our model's keys"] == 1
assert ginis.loc["MLP with every frequency"].max() < ginis.multiplicative["our transformer"] / 3

# %% [markdown]
# ## What this does not show
#
# That multiplication has a Pizza as clean as Zhong et al.'s. They train for 20,000 epochs and keep
# only the circular models; our runs are far shorter, and few are circular. The sweep has one prime
# and a few seeds, and the patch is tested on one model. The cut-offs in our rule are a choice, on a
# slope with no gap. Nor need the Clock and the Pizza be the only algorithms.
#
# ## Exercises
#
# 1. Mend the exact Pizza. With z = exp(iωα), the accompanying circle holds z². Subtract a little of
#    that circle's midpoint from the Pizza's output, and show that no pair fails.
# 2. Would two values of each phase, 0 and π, do for the quadratic MLP? Show that it then ties c
#    with 1/c, and so fails on every pair whose product is not ±1.


# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 1
def mended(a, b):
    return average(a, b) - 0.25 * (a**2 + b**2) / 2  # for b = −a this midpoint is −a·b


assert not failures(pizza.logit_grid(*exact_model(mended, q, [1, 3, 4]))).any()

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 2
# With no sines it cannot tell a logarithm from its negative, so it votes for ±α ± β alike.
votes = to_log_order(outputs(quadratic_mlp(range(q), (0, np.pi))), p, axes=(0, 1, 2))
assert np.allclose(votes, votes[:, :, -np.arange(q)])
alpha, d = np.indices((q, q))
assert failures(votes)[(2 * alpha - d) % (q // 2) != 0].all()

# %% [markdown]
# Next: [09 · Exponentiation](09_exponentiation.ipynb)
