# %% [markdown]
# # 09 · How does a transformer compute a^b mod 41?
#
# It takes the logarithm of a, which turns the power into a product mod 40. Then it works that
# product out twice, mod 8 and mod 5, and adds the two sets of votes.
#
# *Runs in about 20 seconds. At a reduced prime it also trains a small model, for 25 more.*

# %%
from importlib.util import find_spec

if not find_spec("dlclock_helpers"):
    raise ModuleNotFoundError("First run: %pip install PATH, with the project's folder or wheel.")

from dataclasses import replace

import ipywidgets
import numpy as np
import pandas as pd
import plotly.express as px
import plotly.graph_objects as go
from IPython.display import Markdown

from dlclock_helpers import plots, power, settings
from dlclock_helpers.config import POWER
from dlclock_helpers.fourier import as_array, frequency_norms, keep_frequencies
from dlclock_helpers.groups import discrete_log, powers, primitive_root
from dlclock_helpers.interventions import edited_logits, freeze_attention, remove_heads
from dlclock_helpers.model import build_model
from dlclock_helpers.power import ALPHA, GAMMA, SIGNS, UNITS, B, answers, crt, part, read, write
from dlclock_helpers.runs import cached_run, load_run
from dlclock_helpers.sweeps import load_table

seed = None  # set a number, and our POWER recipe trains a model for you, in about a minute

plots.use_style()
run = load_run("power") if seed is None else cached_run(replace(POWER, seed=seed, split_seed=seed))
model, test, p, q, g = run.model, power.held_out(run), 41, 40, primitive_root(41)
run

# %% [markdown]
# The paper reports that a two-layer transformer learns this task, and gives neither a recipe nor a
# mechanism. Our hypothesis comes from a public analysis of a one-layer model at p = 113, in
# [glass_nets](https://github.com/cybercryptixcoder/glass_nets) (`docs/decomp/POW_MECHANISM.md`). It
# found a logarithm, a split into arithmetic mod 7 and mod 16, and a second logarithm in each part.
# We test the same ideas at the paper's prime, and claim no priority. This notebook always works at
# 41.
#
# ## The idea, by hand
#
# With α = log a, the power a^b is g^(α·b). So the answer's logarithm is γ = α·b mod 40. And
# 40 = 8 · 5, so by the **Chinese remainder theorem** γ is fixed by γ mod 8 and γ mod 5. Each of
# those is a product in a much smaller table.

# %%
a, b = 7, 13
alpha = discrete_log(a, p)
mod_8, mod_5 = (alpha % 8) * (b % 8) % 8, (alpha % 5) * (b % 5) % 5
gamma = crt(mod_8, mod_5)
print(f"With g = {g}, log {a} = {alpha}.")
print(f"Mod 8: {alpha % 8} · {b % 8} = {mod_8}.  Mod 5: {alpha % 5} · {b % 5} = {mod_5}.")
print(f"Only γ = {gamma} fits both, and {g}^{gamma} = {pow(g, gamma, p)}.")
print(f"Check: {a}^{b} = {pow(a, b, p)} (mod {p}).")

# %% [markdown]
# Two tables of 64 and 25 entries replace one of 1,600. Below, `ALPHA`, `B` and `GAMMA` hold α, b
# mod 40 and γ for all the pairs, and `test` marks those that the model never trained on.
#
# ## The model
#
# It has two layers, and is half as wide as the paper's. Its recipe, ours, has two new ingredients.
# Each epoch takes several steps, on shuffled mini-batches. And the attention and MLP matrices train
# with **Muon**, an optimiser that evens out the singular values of each update.

# %%
title = f"Learning a^b mod {p} from {run.config.train_fraction:.0%} of the pairs"
plots.training_curves(run.history, title, {"groks": run.grok_epoch})

# %% [markdown]
# Many pairs are easy. The powers of a base of **order** n take only n values, and a^40 is always 1.
# So here is the accuracy by order, beside three guesses that need no arithmetic: the commonest
# training answer overall, for this a, and for this b.

# %%
pairs = pd.DataFrame({"a": ALPHA, "b": B, "answer": GAMMA, "order": q // np.gcd(ALPHA, q)})
seen = pairs[~test]
guesses = {"model": answers(model), "commonest": seen.answer.mode()[0]}
for key in "ab":
    commonest = seen.groupby(key).answer.agg(lambda column: column.mode()[0])
    guesses[f"commonest for {key}"] = pairs[key].map(commonest)

right = pd.DataFrame({name: guess == GAMMA for name, guess in guesses.items()})[test]
accuracy, baseline = right.model.mean(), right.drop(columns="model").mean().max()
print(f"On {test.sum()} held-out pairs: the model {accuracy:.1%}, the best guess {baseline:.1%}.")
right.groupby(pairs.order).mean().round(2).assign(pairs=pairs[test].order.value_counts())

# %% [markdown]
# ## One table, two roles
#
# A base is needed as α, in the multiplicative basis. An exponent is needed as itself, in the
# additive basis with period 40. Both are looked up in one embedding table. A wave depends on x mod
# 8 alone if its frequency is a multiple of 5, and on x mod 5 alone if it is a multiple of 8. So we
# expect peaks at k = 5, 10, 15, 20 and at 8, 16, in *both* bases. Call these the **split waves**.

# %%
orders = {
    "additive, period 40": np.arange(1, p),
    "multiplicative": powers(p),
    "control: a random order": np.random.default_rng(0).permutation(q) + 1,
}
norms = {name: frequency_norms(model.W_E[order]) for name, order in orders.items()}
plots.spectrum(norms, "One embedding table has split waves in both bases", show_gini=False)

# %% [markdown]
# The peaks are low, and some are lost, because each role looks like noise from the other's basis.
# To separate them, give each position its own copy of the table, filtered to the split waves of one
# basis. Only one of the four ways should work.

# %%
bases = ["multiplicative", "additive"]
roles = pd.DataFrame({j: {i: power.role_accuracy(run, i, j) for i in bases} for j in bases})
roles.rename_axis(index="a keeps", columns="b keeps").round(3)

# %% [markdown]
# ## Which head carries what
#
# `part(x, m, …)` averages x over all the pairs that agree mod m, and `share` is the fraction of the
# variance that this keeps. (The share of γ overlaps the others, since α ≡ 0 makes γ ≡ 0.) Layer 0
# is shown at b's position, the first that sees both numbers, and layer 1 at "=". The last two
# columns remove the head, and ask which half of the answer survives.


# %%
def share(x, m, *numbers):
    return part(x, m, *numbers).var(0).sum() / x.var(0).sum()


def accuracy_mod(m, *edits, among=test):
    return (answers(model, *edits) % m == GAMMA % m)[among].mean()


heads, numbers = {}, {"α": ALPHA, "b": B, "γ": GAMMA}
for layer, position in [(0, 1), (1, 2)]:
    z = read(model, f"blocks.{layer}.attn.hook_z", position)
    pattern = read(model, f"blocks.{layer}.attn.hook_pattern", position).mean(0)
    for head in range(model.cfg.n_heads):
        x, without = z[:, head] @ as_array(model.W_O[layer, head]), remove_heads([head], layer)
        row = {"looks<br>at a": pattern[head, 0], "looks<br>at b": pattern[head, 1]}
        row |= {f"{k}<br>mod {m}": share(x, m, n) for m in (8, 5) for k, n in numbers.items()}
        row |= {f"right<br>mod {m}": accuracy_mod(m, without) for m in (8, 5)}
        heads[f"layer {layer}, head {head}"] = row
heads = pd.DataFrame(heads).T
labels = {"x": "attention (2 columns), share of variance (6), accuracy (2)", "y": "head"}
title = "What each head reads, what it carries, and what survives without it"
px.imshow(heads, text_auto=".2f", aspect="auto", labels=labels, title=title, range_color=[0, 1])

# %% [markdown]
# In the bundled model, two heads of layer 0 bring α to b's position, one mod 8 and one mod 5.
# Remove either, and only its half of the answer breaks. The heads of layer 1 read mostly from b's
# position, and partly stand in for each other.
#
# ## Where the product appears
#
# A **probe** is a linear map from activations to a label, fitted on the training pairs and scored
# on the held-out ones. One control shuffles the labels. The other probes an untrained model, and it
# matters: a random embedding already tells 40 tokens apart, so *any* function of one token can be
# read from it. Only the product, γ, is hard to come by.

# %%
streams = {
    f"layer {layer} {name}, at {'ab='[position]}": (f"blocks.{layer}.hook_resid_{when}", position)
    for layer, position in [(0, 1), (1, 2)]
    for name, when in [("attention", "mid"), ("MLP", "post")]
}
targets = {f"{k} mod {m}": n % m for k, n in numbers.items() for m in (8, 5)}
shuffle = np.random.default_rng(0).permutation(q * q)
inputs = {f"after {name}": read(model, *site) for name, site in streams.items()}
inputs["control: untrained, at ="] = read(build_model(run.config), "blocks.1.hook_resid_post", 2)
inputs["control: shuffled labels"] = inputs["after layer 1 MLP, at ="][shuffle]
probes = pd.DataFrame(
    {k: {name: power.probe(x, y, test) for name, x in inputs.items()} for k, y in targets.items()}
)
labels = {"x": "label", "y": "residual stream", "color": "accuracy"}
title = "Linear probes, scored on held-out pairs"
px.imshow(probes, text_auto=".2f", aspect="auto", labels=labels, title=title, range_color=[0, 1])

# %% [markdown]
# A probe shows what could be read, and not what is used. So take each component away, in two
# strengths. First replace its output by its mean. Then leave it the best sum f(a) + h(b), which
# can carry both numbers and cannot multiply them.

# %%
components = {}
for layer, position in [(0, 0), (0, 1), (0, 2), (1, 2)]:
    for name, hook in [("attention", "hook_attn_out"), ("MLP", "hook_mlp_out")]:
        site = (f"blocks.{layer}.{hook}", position)
        x = read(model, *site)
        mean = np.broadcast_to(x.mean(0), x.shape)
        additive = write(*site, mean + part(x, q, ALPHA) + part(x, q, B))
        components[f"layer {layer} {name}, at {'ab='[position]}"] = {
            "its mean": accuracy_mod(q, write(*site, mean)),
            **{f"a sum: mod {m}": accuracy_mod(m, additive) for m in (8, 5)},
        }
components = pd.DataFrame(components).T.rename_axis(columns="accuracy, if replaced by")
components.round(3)

# %% [markdown]
# The probes and the edits agree about the bundled model: it makes **one product in each layer**.
# Layer 0's attention only moves numbers, since a sum does its job. Its MLP, at b's position,
# multiplies mod 5. Layer 1's attention carries that product to "=", beside α and b mod 8, and the
# last MLP multiplies those, and helps to read out the mod-5 product. Nothing that layer 0 does at
# "=" depends on the input in a way that matters.
#
# ## Two sets of votes
#
# If the two products are separate, each neuron of the last MLP should belong to one of them.

# %%
site = ("blocks.1.mlp.hook_post", 2)
neurons = read(model, *site)
live = neurons[:, neurons.var(0) > 1e-3 * neurons.var(0).max()]
shares = {
    name: pd.DataFrame({m: part(x, m, ALPHA, B).var(0) / x.var(0) for m in (8, 5)})
    for name, x in {"neurons": live, "control: pairs shuffled": live[shuffle]}.items()
}
pure = shares["neurons"] > 0.85
print(
    f"Of {len(pure)} live neurons, {pure[8].sum()} are over 85% mod 8, and {pure[5].sum()} mod 5."
)
figure = go.Figure(layout={"title": "Most neurons of the last MLP work mod 8 or mod 5"})
for (name, table), colour in zip(shares.items(), [plots.PALETTE[0], plots.GREY], strict=True):
    figure.add_scatter(x=table[8], y=table[5], mode="markers", name=name, marker_color=colour)
figure.update_xaxes(title="share of variance set by α and b mod 8")
figure.update_yaxes(title="share set by α and b mod 5")

# %% [markdown]
# ## The causal test
#
# Run the model on one pair, but take the mod-5 part of its activations from a second pair, the
# **donor**. The theorem predicts the result: the γ that agrees with the first pair mod 8, and with
# the donor mod 5. That is usually the answer to neither.
#
# `subspace` finds the few directions that hold a part, from activations alone; it never sees the
# outcome of a patch. Choose the pairs below. The logits are laid out by γ mod 8 and γ mod 5, so
# each product lights one line and the answer is where they cross. A patch should move one line.

# %%
extract = {m: power.subspace(neurons, part(neurons, m, ALPHA, B))[0] for m in (5, 8)}
grid = crt(*np.indices((8, 5)))


def patch(a, b, donor_a, donor_b, mod):
    i, j = rows = power.rows_of(np.array([[a, b, p], [donor_a, donor_b, p]]))
    patched = write(*site, neurons + (neurons[j] - neurons) @ extract[mod])
    tokens = power.TOKENS[rows]
    logits = [*edited_logits(model, tokens), edited_logits(model, tokens, patched)[0]]
    names = [f"{a}^{b}", f"donor, {donor_a}^{donor_b}", "patched"]
    grids = {
        f"{name}: says {x.argmax()}": (x - x.mean())[powers(p)[grid]]
        for name, x in zip(names, logits, strict=True)
    }
    predicted = powers(p)[crt(GAMMA[i], GAMMA[j]) if mod == 5 else crt(GAMMA[j], GAMMA[i])]
    title = f"With the donor's mod-{mod} part, the theorem predicts {predicted}"
    return plots.heatmaps(grids, title, axes=[("γ mod 8", "γ mod 5")], colour="logit")


starts = {"a": 7, "b": 13, "donor_a": 11, "donor_b": 3}
sliders = {name: ipywidgets.IntSlider(value, min=1, max=q) for name, value in starts.items()}
plots.explore(patch, **sliders, mod=ipywidgets.Dropdown(options=[5, 8]))

# %% [markdown]
# Now for every held-out pair, each with a held-out donor, at four places. A case counts only if the
# prediction is neither pair's own answer, so a patch that does nothing scores zero, and so does one
# that copies everything. The control patches a random subspace with as many dimensions. ("Without
# mod 10" is explained with the other seeds, below.)

# %%
patching = power.patching_table(run)
patching.round(3)

# %% [markdown]
# ## A second logarithm?
#
# The model still has to multiply, mod 5 and mod 8. The **units**, the residues that have an
# inverse, allow the same trick again:
#
# - mod 5 they are the powers of 2: 1, 2, 4, 3. A second logarithm would put them on a square in
#   that order, where multiplying adds angles;
# - mod 8 they are 1, 3, 5, 7, and no one of them generates the rest. But each is ±1 times 1 or 5.
#   Its logarithm is a pair of signs, and multiplying multiplies the signs.
#
# Either way two dimensions are enough. Four points that are merely told apart would spread evenly
# over three. There are three ways to divide four points into two pairs, which gives three axes.

# %%
spread = {m: power.sign_shares(model, m) for m in (5, 8)}
plane = {5: [1, 2], 8: sorted(np.argsort(spread[8])[1:])}  # mod 5 is predicted; mod 8 has a choice
figure = plots.panels("The mean embedding of each residue of α", ["mod 5", "mod 8"])
for col, m in enumerate((5, 8), 1):
    points = power.points(model, m, 0)
    axes = SIGNS[plane[m]] @ points[UNITS[m]]
    x, y = np.linalg.lstsq(axes.T / 4, (points - points[UNITS[m]].mean(0)).T)[0]
    colours = [plots.PALETTE[0] if r in UNITS[m] else plots.PALETTE[1] for r in range(m)]
    style = {"mode": "markers+text", "textposition": "top center", "showlegend": False}
    figure.add_scatter(x=x, y=y, text=list(range(m)), marker_color=colours, row=1, col=col, **style)
    print(
        f"Mod {m}, the third axis holds {1 - spread[m][plane[m]].sum():.0%} of the units' spread."
    )
figure.update_xaxes(title="first axis", range=[-1.5, 1.5])
figure.update_yaxes(title="second axis", range=[-1.5, 1.5])

# %% [markdown]
# Any four points look like a square along those axes, so the evidence here is the printed share.
# The causal test is to move the points to where no token ever is. Mod 5, turn a's square and b's by
# *half* a step, 45°. If the model adds angles, opposite turns cancel, and equal turns make one step
# and double γ. The control turns a square whose corners are in counting order, 1, 2, 3, 4.
#
# Mod 8, reverse a's points along one axis. Along either of the two that the model uses, that
# should multiply γ by one particular unit. Along the third it should do nothing.

# %%
turn, counting = power.turn, (0, 1, 3, 2)
turns = {
    "+45° and −45°": power.multipliers(run, 5, turn(45), turn(-45)),
    "+45° and +45°": power.multipliers(run, 5, turn(45), turn(45)),
    "control, +45° and −45°": power.multipliers(run, 5, turn(45, counting), turn(-45, counting)),
    "control, +45° and +45°": power.multipliers(run, 5, turn(45, counting), turn(45, counting)),
}
turns = pd.DataFrame(turns).T.rename_axis(columns="γ mod 5 is multiplied by")
turns.round(2)

# %%
flips = {}
for axis, signs in enumerate(SIGNS):
    wanted = [[-1 if i == axis else 1] for i in plane[8]]  # the one unit with these two signs
    unit = UNITS[8][(SIGNS[plane[8]] == wanted).all(0).argmax()]
    outcome = power.multipliers(run, 8, power.flip(signs), np.eye(4))
    flips[str(signs)] = {"share": spread[8][axis], "predicted factor": unit, "rate": outcome[unit]}
flips = pd.DataFrame.from_dict(flips, orient="index").rename_axis("signs of 1, 3, 5, 7")
flips.round(2)

# %% [markdown]
# ## Zero divisors
#
# The other residues, the **zero divisors**, have no logarithm: 0 mod 5, and 0, 2, 4, 6 mod 8. For
# them, what matters first is the factor they share with the modulus, gcd(x, m). If the model
# handles that apart from the second logarithm, we can erase one and keep the other. Move all four
# units to their common centre. The unit answers should fall to chance, one in four, while gcd(γ, m)
# stays right.

# %%
erased, centre = {}, np.full((4, 4), 1 / 4)
for m in (5, 8):
    said = power.move_units(model, m, centre, centre)
    kind, true_kind = np.gcd(said, m), np.gcd(GAMMA, m)
    erased[f"units mod {m} erased"] = {
        "gcd(γ, m)": (kind == true_kind)[test].mean(),
        "its commonest value": pd.Series(true_kind[test]).value_counts(normalize=True).max(),
        "γ mod m, if a unit": (said % m == GAMMA % m)[test & (true_kind == 1)].mean(),
        "the other part": (said % (q // m) == GAMMA % (q // m))[test].mean(),
    }
erased = pd.DataFrame(erased).T.rename_axis(columns="accuracy on")
erased.round(3)

# %% [markdown]
# So the zero divisors have features of their own. One pair needs more: 2 and 6 share a factor mod
# 8, and differ as 2·1 and 2·3 do. Does the model reuse the axis that tells 1 from 3 mod 4? Cut the
# line from 6 to 2 in two pieces, along that axis and across it, and exchange 2 and 6 in one piece
# only. If the axis is reused, the first piece should exchange the answers, and the second should
# not.

# %%
points, embedding = power.points(model, 8, 0), read(model, "hook_embed", 0)
axis, line = SIGNS[0] @ points[UNITS[8]], points[2] - points[6]
along = axis * (axis @ line) / (axis @ axis)
direction = np.select([ALPHA % 8 == 6, ALPHA % 8 == 2], [1, -1])
cases, exchanged = test & np.isin(GAMMA % 8, [2, 6]) & (direction != 0), {}
for name, piece in {"along": along, "across": line - along}.items():
    said = answers(model, write("hook_embed", 0, embedding + np.outer(direction, piece)))
    exchanged[name], size = (said % 8 == -GAMMA % 8)[cases].mean(), piece @ piece / (line @ line)
    print(f"The piece {name}: {size:.0%} of the squared length, {exchanged[name]:.0%} exchanged.")

# %% [markdown]
# Attention can treat zero specially too. In the bundled model one head turns to a just when α ≡ 0
# (mod 5), and b no longer matters. The pattern is striking, but freezing it costs little.

# %%
attention = read(model, "blocks.1.attn.hook_pattern", 2)
head = attention[:, :, 0].var(0).argmax()
to_a = attention[:, head, 0].reshape(q, q)
grids = {f"mod {m}": to_a.reshape(q // m, m, q // m, m).mean((0, 2)) for m in (5, 8)}
frozen = freeze_attention(attention.mean(0), layer=1)
for name, among in {"α ≡ 0 (mod 5)": ALPHA % 5 == 0, "the rest": ALPHA % 5 != 0}.items():
    kept = accuracy_mod(q, frozen, among=test & among)
    print(f"With layer 1's attention frozen at its mean, accuracy is {kept:.0%} for {name}.")
title = f"How much layer 1's most variable head, number {head}, looks at a"
axes = [("α mod 5", "b mod 5"), ("α mod 8", "b mod 8")]
plots.heatmaps(grids, title, axes=axes, colour="attention")

# %% [markdown]
# ## Other seeds, and one layer
#
# We chose the recipe on other seeds and splits, and then trained these, each with its own split
# (seed 42 has the paper's). The bundled model is one of them, picked afterwards because its circuit
# is the clearest. So this table, and not that model, says what is typical.

# %%
seeds = load_table("power_seeds")
variants = [seeds.n_layers == 1, seeds.muon_lr == 0, seeds.train_fraction > POWER.train_fraction]
names = ["one layer", "AdamW alone", "SMALL: more pairs, fewer epochs"]
seeds["recipe"] = np.select(variants, names, "POWER")
seeds["perfect"] = seeds.test_accuracy == 1
seeds.groupby(["recipe", "train_fraction"], sort=False).agg(
    runs=("seed", "size"),
    perfect=("perfect", "sum"),
    worst=("test_accuracy", "min"),
    median=("test_accuracy", "median"),
    reached_99=("grok_epoch", "count"),
    median_grok_epoch=("grok_epoch", "median"),
).round(4)

# %% [markdown]
# **The second layer is not needed.** With the same recipe, one layer learns the task as well, and
# sooner. The AdamW row keeps POWER's other settings, and has two runs, so it only suggests that
# Muon matters to *this* recipe. Now the mechanism, seed by seed.

# %%
columns = {
    "perfect": "no held-out error",
    "roles": "right bases",
    "roles_swapped": "control: bases swapped",
    "early_mod_8": "γ mod 8 before the last MLP",
    "early_mod_5": "γ mod 5 before the last MLP",
    "patched": "patching, worst site",
    "patched_without_mod_10": "… without mod 10",
    "patched_at_random": "control: random subspace",
    "opposite_turns": "mod 5: turns cancel",
    "wrong_square": "control: wrong square",
    "off_square_share": "mod 5: third axis's share",
    "weakest_sign_flipped": "mod 8: third axis ignored",
    "gcd_without_units": "gcd survives erasure",
}
shown = seeds[seeds.recipe.isin(["POWER", "one layer"])]
shown.index = [f"{row.seed}<br>({row.n_layers})" for row in shown.itertuples()]
labels = {"x": "seed (layers)", "y": "measurement"}
table = shown[list(columns)].rename(columns=columns).astype(float).T
title = "The same tests on every seed"
px.imshow(table, text_auto=".2f", aspect="auto", labels=labels, title=title, height=560)

# %% [markdown]
# The two roles and the split hold in every seed, though less cleanly with one layer, or in a run
# that still makes errors. The rest varies:
#
# - **Which layer multiplies.** In most seeds neither product is complete before the last MLP.
# - **The second logarithm mod 5 is not the rule.** Most two-layer seeds spread the four units over
#   all three axes, and fail the half-step test. Mod 8, every perfect two-layer run ignores the
#   third axis, but not all the others do.
# - **A third vote.** Some seeds also have waves at k = 4 and 12, which depend on parity and on the
#   residue mod 5 together, so on γ mod 10. A patch leaves that part behind, to vote for the old
#   answer. Removing it first repairs many misses in some seeds, but not in the imperfect runs.

# %%
perfect = seeds[(seeds.recipe == "POWER") & seeds.perfect]
claims = {
    "every patch works over 95% of the time": perfect.patched > 0.95,
    "that holds once the mod-10 part is removed": perfect.patched_without_mod_10 > 0.95,
    "γ mod 5 can be read before the last MLP, at over 95%": perfect.early_mod_5 > 0.95,
    "γ mod 8 can be read there, at over 95%": perfect.early_mod_8 > 0.95,
    "mod 8 ignores its third axis, over 95% of the time": perfect.weakest_sign_flipped > 0.95,
    "opposite turns cancel mod 5, over 95% of the time": perfect.opposite_turns > 0.95,
    "the gcd survives erasure, over 95% of the time": perfect.gcd_without_units > 0.95,
}
for claim, holds in claims.items():
    print(f"In {holds.sum()} of the {len(perfect)} perfect two-layer runs, {claim}.")

# %% [markdown]
# At a reduced prime, this cell also trains the `SMALL` recipe here and now, and puts it through the
# same measurements.

# %%
measured = {"this run": power.measure_power(run)}
if settings.prime() != settings.FULL_SIZE:
    measured["trained just now"] = power.measure_power(cached_run(power.SMALL))
measured = pd.DataFrame(measured)
measured.assign(**{"median of the perfect runs": perfect[measured.index].median()}).round(3)

# %% [markdown]
# ## The circuit

# %%
stages = ["embedding", "attention 0", "MLP 0, at b", "attention 1", "MLP 1, at =", "logits"]
lanes = {
    1: ["α mod 8<br>b mod 8", "α joins b", "passed on", "moved to =", "<b>α·b mod 8</b>"],
    -1: ["α mod 5<br>b mod 5", "α joins b", "<b>α·b mod 5</b>", "moved to =", "read out"],
}
figure = go.Figure(
    layout={"title": "The bundled model: two small products, one vote", "height": 340}
)
box = {"showarrow": False, "bgcolor": "white", "borderpad": 5, "borderwidth": 2}
for (y, texts), colour in zip(lanes.items(), plots.PALETTE, strict=False):
    line = {"mode": "lines", "line_color": colour, "showlegend": False, "hoverinfo": "skip"}
    figure.add_scatter(x=[-0.9, 0, 4, 5], y=[0, y, y, 0], **line)
    for x, text in enumerate(texts):
        figure.add_annotation(x=x, y=y, text=text, bordercolor=colour, **box)
figure.add_annotation(x=-0.9, y=0, text="a, b, =", bordercolor="black", **box)
figure.add_annotation(x=5, y=0, text="votes add:<br>c = g^γ", bordercolor="black", **box)
figure.update_xaxes(title="stage", tickvals=list(range(6)), ticktext=stages, range=[-1.3, 5.5])
figure.update_xaxes(zeroline=False).update_yaxes(visible=False, range=[-1.7, 1.7])

# %%
found, product = measured["this run"], probes[["γ mod 8", "γ mod 5"]]
early, first = product.loc["after layer 0 MLP, at b"], components.loc["layer 0 MLP, at b"]
Markdown(f"""
| Claim | Evidence | Control | Unexplained |
|---|---|---|---|
| Two layers learn it (the paper: 100%) | {accuracy:.1%} held out | best guess {baseline:.0%} | \
why one layer is faster |
| a is read as α, and b as itself | {found.roles:.1%} with those waves alone | bases swapped, \
{found.roles_swapped:.0%} | what the other waves add |
| Layer 0 multiplies mod 5 (if bundled; rarely else) | probe {early["γ mod 5"]:.0%}; as a sum, \
{first["a sum: mod 5"]:.0%} right | mod 8: probe {early["γ mod 8"]:.0%}; as a sum, \
{first["a sum: mod 8"]:.0%} right | what decides it |
| Both products are there at the end | probes {product.iloc[3].min():.0%} or more | untrained, \
{product.iloc[4].max():.0%} at most; shuffled, {product.iloc[5].max():.0%} | how neurons form them |
| Mod 8 and mod 5 are separate | every patch {found.patched:.1%} or more | random subspaces, \
{found.patched_at_random:.1%} at most | the mod-10 part of some seeds |
| Mod 8 uses two signs | predicted factor, {flips.rate.min():.0%} or more | \
third sign flipped, {found.weakest_sign_flipped:.0%} unchanged | which two a seed picks |
| Mod 5 adds angles, in some seeds | turns cancel {found.opposite_turns:.0%}, and add \
{found.equal_turns:.0%} | wrong square, {found.wrong_square:.0%} | what the other seeds do |
| Zero divisors are handled apart | gcd right {found.gcd_without_units:.0%} or more, \
units erased | unit answers, {erased.iloc[:, 2].max():.0%} at most | the head that spots α ≡ 0 |
| 2 and 6 reuse the sign mod 4 | {exchanged["along"]:.0%} exchanged along it | \
{exchanged["across"]:.0%} across it | what the rest of the line is for |
""")

# %% [markdown]
# ## Checks
#
# The first group should hold for any model that has learned the task, and includes the one trained
# just now. The second is about the bundled model; another seed may well differ.

# %%
for _, m in measured.items():
    assert m.split_share > 0.75 and m.roles > m.roles_swapped + 0.4
    assert m.patched > 0.4 and m.patched_at_random < 0.15 and m.last_mlp_additive < 0.7
assert accuracy > 0.95 and baseline < 0.5
assert (product.iloc[3] > 0.8).all() and (product.iloc[4:] < 0.7).all(axis=None)

if seed is None:
    assert accuracy == 1 and found.patched > 0.95 and (patching.cases > 300).all()
    assert pure.any(axis=1).mean() > 0.8 and exchanged["along"] > 0.9 > 0.1 > exchanged["across"]
    assert early["γ mod 5"] > 0.95 and first["a sum: mod 5"] < 0.7
    assert early["γ mod 8"] < 0.7 and first["a sum: mod 8"] > 0.9
    assert found.opposite_turns > 0.95 and found.equal_turns > 0.75 and found.wrong_square < 0.5
    assert (flips.rate > 0.9).all() and found.gcd_without_units > 0.95
    recorded = perfect.set_index("seed").loc[run.config.seed, found.index]
    assert np.allclose(found, recorded.astype(float), atol=0.02)

# %% [markdown]
# ## What this does not show
#
# - How single neurons form the products. We found what goes in and what comes out, and did not
#   rebuild the MLP from its weights, as notebook 05 does for multiplication.
# - That a second logarithm is the only reading. With four units, a square and a small table are
#   hard to tell apart. The unused third axis and the half steps are all the evidence there is.
# - Other primes, or the paper's own model, for which it gives no recipe.
#
# ## Exercises
#
# 1. Keep only the mod-8 waves of the logits, k = 5, 10, 15, 20. Predict the accuracy on γ mod 8 and
#    on γ mod 5, and check.
# 2. Patch the mod-8 part of the neurons from one donor, and the mod-5 part from another. What
#    should the model say, and does the pair that it was given still matter?

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 1
votes = keep_frequencies(read(model, "logits", 2)[:, powers(p)].T, [5, 10, 15, 20])
assert np.allclose(votes[:8], votes[8:16])  # five answers tie, so mod 5 is a blind guess
assert (votes.argmax(0) % 8 == GAMMA % 8)[test].mean() > 0.9

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 2
one, other = shuffle, shuffle[::-1]  # the given pair should hardly matter: both its parts are gone
both = neurons + (neurons[one] - neurons) @ extract[8] + (neurons[other] - neurons) @ extract[5]
assert (answers(model, write(*site, both)) == crt(GAMMA[one], GAMMA[other])).mean() > 0.6

# %% [markdown]
# Next: [10 · Your own model](10_your_own_model.ipynb)
