# %% [markdown]
# # 10 · Which basis is your own model sparse in?
#
# Three lines will tell you, given its state dict: the analysis helpers take any table with a row
# for each residue. The work is in knowing which rows those are, and in not believing a sparse
# spectrum too soon.
#
# *Runs in about 30 seconds, of which 15 go to training five small models.*

# %%
from importlib.util import find_spec

if not find_spec("dlclock_helpers"):
    raise ModuleNotFoundError("First run: %pip install PATH, with the project's folder or wheel.")

import tempfile
from pathlib import Path

import ipywidgets
import numpy as np
import pandas as pd
import plotly.express as px
import torch
from torch import nn

from dlclock_helpers import plots, settings
from dlclock_helpers.analysis import compare_bases, scan_offsets, spectra, tuning_table, zero_report
from dlclock_helpers.fourier import as_array, drop_frequencies
from dlclock_helpers.groups import powers, to_log_order, unit_grid
from dlclock_helpers.runs import cache_key, cached_run, load_run, quick_config

p, seed = settings.prime(), 0  # the prime and the seed of the first model
small = 41  # the prime of the side models

plots.use_style()
print(f"The first model multiplies mod {p}, with seed {seed}; the side models work mod {small}.")

# %% [markdown]
# ## A model that is not ours
#
# This network has no attention and no TransformerLens. It looks up two tokens, joins their vectors
# and passes them through one hidden layer. Like many checkpoints, it stores its table transposed.


# %%
class Network(nn.Module):
    def __init__(self, vocab, answers, width=32, neurons=128):
        super().__init__()
        self.embed = nn.Parameter(torch.randn(width, vocab) / width**0.5)
        self.hidden = nn.Sequential(nn.Linear(2 * width, neurons), nn.ReLU())
        self.out = nn.Linear(neurons, answers)

    def forward(self, tokens):
        vectors = nn.functional.embedding(tokens, self.embed.T.contiguous())
        return self.out(self.hidden(vectors.flatten(1)))


def fit(model, tokens, labels, steps=300):
    """Train on a random share of the pairs, and return a mask of those held out."""
    held_out = torch.rand(len(labels)) > (0.6 if len(labels) > 5000 else 0.8)
    x, y = tokens[~held_out], labels[~held_out]
    optimiser = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98), weight_decay=1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.04, steps, cycle_momentum=False)
    for _ in range(steps):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimiser.step()
        schedule.step()
    return held_out


# %% [markdown]
# Its vocabulary has special tokens before the residues and after them, and it is trained on zero
# too. **Training takes about 5 seconds.**

# %%
vocab = ["<pad>", "<bos>", "<eos>", *range(p), "×", "="]
pairs = torch.cartesian_prod(torch.arange(p), torch.arange(p))  # a varies slowest
tokens, labels = pairs + vocab.index(0), pairs.prod(1) % p

torch.manual_seed(seed)
model = Network(len(vocab), p)
untrained = model.embed.detach().clone().T
held_out = fit(model, tokens, labels)
right = (model(tokens).argmax(1) == labels).double()

print(f"Accuracy on {held_out.sum():,} held-out pairs: {right[held_out].mean():.1%}")
state = model.state_dict()  # or torch.load("yours.pt", map_location="cpu", weights_only=True)
{name: tuple(weights.shape) for name, weights in state.items()}

# %% [markdown]
# ## Three lines
#
# The helpers want one thing: **row r is residue r**. So transpose, and slice off the other tokens.

# %%
table = state["embed"].T[3 : 3 + p]
plots.spectrum(spectra(table, p), "A plain network's embedding").show()
compare_bases(table, p).round(3)

# %% [markdown]
# So a sparse spectrum does not need a transformer. The table may be a tensor of any precision, an
# array, nested lists or a DataFrame. The helpers never guess at axes or rows, and say what they
# expected.

# %%
try:
    compare_bases(state["embed"], p)
except ValueError as error:
    print(error)

# %% [markdown]
# Activations may come from anywhere, as an array [a, b, neuron]. Here a PyTorch hook collects them.
# As in notebook 03, a neuron's tuning is the share of its variance at its best single frequency.

# %%
seen = []
with model.hidden.register_forward_hook(lambda module, inputs, output: seen.append(output)):
    model(tokens)
tuning = tuning_table(seen[0].reshape(p, p, -1), p)

by_basis = pd.DataFrame({basis: tuning[f"{basis}_tuning"] for basis in plots.BASIS})
px.histogram(
    by_basis.rename_axis(columns="basis"),
    title="How well one frequency explains each hidden neuron",
    labels={"value": "tuning"},
    color_discrete_map=plots.BASIS,
    barmode="overlay",
    nbins=50,
).update_yaxes(title="neurons")

# %% [markdown]
# ## Which rows are the residues?
#
# Slice one row too early and nothing complains, but the clock is gone. Log order is a shuffle, so
# a shift before it scrambles every wave. Try it.


# %%
def sliced_at(offset):
    rows = state["embed"].T[offset : offset + p]
    return plots.spectrum(spectra(rows, p), f"If residue 0 were row {offset}")


plots.explore(sliced_at, offset=ipywidgets.IntSlider(2, min=0, max=len(vocab) - p))

# %% [markdown]
# That fragility finds the residues when you do not know the vocabulary. `scan_offsets` tries every
# offset. One **stands out** if its Gini clearly beats both the offsets around it and random orders
# of its own rows. The control is the same table before training, where none should.


# %%
def standing_out(scan):
    return scan.index[scan.stands_out].tolist()


scans = {"trained": scan_offsets(state["embed"].T, p), "untrained": scan_offsets(untrained, p)}
names = [f"{name}: stands out at {standing_out(s) or 'no offset'}" for name, s in scans.items()]
figure = plots.panels("The sparsity of every possible slice", names, shared_yaxes=True)
for col, scan in enumerate(scans.values(), 1):
    for basis, colour in plots.BASIS.items():
        style = {"name": basis, "marker_color": colour, "showlegend": col == 1}
        figure.add_bar(x=scan.index, y=scan[basis], row=1, col=col, **style)
figure.update_xaxes(title="offset: the row of residue 0", dtick=1).update_yaxes(title="Gini", col=1)

# %% [markdown]
# Offset −1 is a table that starts at residue 1. If no offset stands out, the table may be
# transposed, or its residues scattered (sorted as text, "10" comes before "2"), or it may have no
# sparse clock.
#
# ## Zero
#
# Zero has no logarithm, so log order drops its row, and the multiplicative spectrum says nothing
# about it. A model trained with zero must treat it as a special case. So report it apart: its
# accuracy, and its row's length and distance from the others' mean, where a typical row scores 1.

# %%
has_zero = labels == 0
for name, chosen in {"with": held_out & has_zero, "without": held_out & ~has_zero}.items():
    print(f"{chosen.sum():,} held-out pairs {name} a zero: {right[chosen].mean():.1%} right")
zero_report(table, p).round(2)

# %% [markdown]
# ## Division, with no token for zero
#
# Nothing can be divided by zero, so give the next network no token for it: token 0 is residue 1.
# Tell the helpers so with `first_residue=1`. **Training takes about a second.**

# %%
quotients = [
    (a, b, a * pow(b, -1, small) % small) for a in range(1, small) for b in range(1, small)
]
inputs, answers = (torch.tensor(quotients) - 1).split([2, 1], dim=1)

torch.manual_seed(0)
divider = Network(small - 1, small - 1)
unseen = fit(divider, inputs, answers[:, 0], steps=600)
scores = divider(inputs)
division_accuracy = (scores.argmax(1) == answers[:, 0])[unseen].double().mean()

print(f"Division mod {small}: {division_accuracy:.1%} right on {unseen.sum()} held-out pairs")
division_bases = compare_bases(divider.embed.T, small, first_residue=1)
division_bases.round(3)

# %% [markdown]
# The basis is the same, so a spectrum cannot tell you which of the two a model computes. The
# logits can. Since log(a/b) = α − β, their stripes should turn through a right angle. The table
# below the figure gives the share of all the logits' variance that lies along each direction.

# %%
logits = {
    "multiplication": to_log_order(model(tokens).reshape(p, p, -1), p, axes=(0, 1)),
    "division": to_log_order(
        scores.unflatten(0, (small - 1, -1)), small, axes=(0, 1), first_residue=1
    ),
}
plots.heatmaps(
    {"multiplication": logits["multiplication"][..., 1], "division": logits["division"][..., 0]},
    "The logit of the answer 1",
    axes=[("α = log a", "β = log b")],
    colour="logit",
)


# %%
def stripe_share(grid, sign):
    """The share of the variance of an [α, β, ...] array that depends on α + sign·β alone."""
    grid = as_array(grid)
    lines = np.stack([np.roll(row, sign * alpha, axis=0) for alpha, row in enumerate(grid)])
    profile = drop_frequencies(lines.mean(0), [len(grid) // 2])  # (−1)^(α+β) is also (−1)^(α−β)
    return profile.var(0).sum() / grid.var((0, 1)).sum()


stripes = pd.DataFrame(
    [[stripe_share(grid, +1), stripe_share(grid, -1)] for grid in logits.values()],
    index=list(logits),
    columns=["α + β", "α − β"],
)
stripes.astype(float).round(3)

# %% [markdown]
# ## Sparse is not grokked
#
# Back to our transformer, and our QUICK recipe with far too much weight decay. Not every seed
# ends like this one. **Training takes about a second.**

# %%
starved = cached_run(quick_config(small, weight_decay=10, epochs=300, d_mlp=256))
starved_table = starved.model.W_E[:small]
print(starved)
plots.spectrum(spectra(starved_table, small), "A sparse embedding, from a model that fails")

# %%
starved_bases = compare_bases(starved_table, small)
starved_bases.round(3)

# %% [markdown]
# This is sparser than our first embedding, and the model is mostly wrong. The **gcd** column
# catches it from the weights alone. When all the key frequencies share a factor d with q = p − 1,
# they all repeat every q/d steps of the logarithm. So d residues look alike, and the keys can get
# at most about one answer in d right.

# %%
d = int(starved_bases.gcd["multiplicative"])
alike = powers(small)[:: (small - 1) // d]
rows = as_array(starved_table[1:])
gaps = np.linalg.norm(rows - rows[0], axis=1)  # from residue 1 to each residue
twins = np.isin(np.arange(1, small), alike)

print(f"The keys cannot tell {sorted(alike.tolist())} apart, so expect at most about {1 / d:.0%}.")
print(f"Their rows are within {gaps[twins].max():.3f} of residue 1's.")
print(f"The nearest other row is {gaps[~twins].min():.3f} away.")

# %% [markdown]
# The gcd is a warning, not a verdict. Frequencies too weak to count as key can rescue a model, and
# a gcd of 1 does not prove that one works. Always put the held-out accuracy beside a spectrum.
#
# ## Composite moduli
#
# Mod 91 = 7 · 13, only the **units**, the residues that share no factor with 91, can be divided by.
# No one of them generates the rest. But a unit is fixed by its remainders mod 7 and mod 13, and
# each remainder has a logarithm. So the units form a 6 × 12 grid that wraps round both ways
# (written C₆ × C₁₂), and multiplying adds positions on both axes. The characters are the 2-D
# Fourier waves on this grid.

# %%
grid = unit_grid(91)
print(grid)
x, y = grid[1, 2], grid[3, 4]
print(f"{x} · {y} = {x * y % 91} (mod 91), and position (1, 2) + (3, 4) holds {grid[4, 6]}.")
print(
    "From 8 up, powers of two have no primitive root either. The units mod 32:",
    unit_grid(32),
    sep="\n",
)

# %% [markdown]
# The same functions take any modulus, and a frequency becomes a pair. Is a trained model sparse
# there? **Training takes about 5 seconds.**

# %%
composite = cached_run(quick_config(91, task="unit_multiplication"))
composite_table = composite.model.W_E[:91]
print(composite)
plots.spectrum(spectra(composite_table, 91), "Multiplication of the units mod 91")

# %%
shuffled = as_array(composite_table).copy()
shuffled[grid.ravel()] = np.random.default_rng(0).permutation(shuffled[grid.ravel()])
versions = {
    "trained": composite_table,
    "untrained": composite.model_at(0).W_E[:91],
    "units shuffled": shuffled,
}
on_grid = pd.DataFrame(
    [compare_bases(rows, 91).loc["multiplicative"] for rows in versions.values()], list(versions)
)
on_grid.round(3)

# %% [markdown]
# It is, and neither control is. On a grid, the gcd column counts the units that look alike at
# every key. The additive spectrum is less flat than at a prime: a wave with frequency (0, k)
# depends on a mod 13 alone, so it repeats every 13 rows, and shows up at the multiples of 7.
#
# The other residues have no logarithm, so `zero_report` lists them with zero. This model never saw
# them, and weight decay has emptied their rows.

# %%
non_units = zero_report(composite_table, 91)
print(f"{len(non_units)} non-units; the longest row is {non_units.norm.max():.1e} of a unit's.")

# %% [markdown]
# ## An operation of your own
#
# Any function of a, b and the modulus will do. It returns the answer, or None to leave the pair
# out. **Training takes about 4 seconds.**


# %%
def mine(a, b, p):
    return (a + b + a * b) % p


config = quick_config(small, train_fraction=0.7, weight_decay=1.5)
custom = cached_run(config, operation=mine)
custom_table = custom.model.W_E[:small]
print(custom)
plots.spectrum(spectra(custom_table, small), "a + b + ab")

# %% [markdown]
# It groks, and is sparse in neither basis. Yet a flat spectrum only rules out the order that you
# tried. Scan the offsets.

# %%
custom_scan = scan_offsets(custom.model.W_E, small)
custom_scan.round(2)

# %% [markdown]
# Offset −1 says that the row for a behaves as residue a + 1. And indeed a + b + ab is
# (a + 1)(b + 1) − 1. The model found the multiplication inside, and built its clock on log(a + 1).
#
# A saved run holds the pairs and their answers, not your code, so it opens without the function.
# The cache goes by those answers too: edit the function and it trains afresh, whatever its name.

# %%
with tempfile.TemporaryDirectory() as folder:
    custom.save(Path(folder, "mine.safetensors"))
    reopened = load_run(Path(folder, "mine.safetensors"))
predictions = reopened.model(reopened.test_tokens)[:, -1].argmax(1)
reopened_accuracy = (predictions == reopened.test_labels).double().mean()
print(f"Reopened, it gets {reopened_accuracy:.2%} of its own test pairs right.")

operations = {
    "a + b + ab": mine,
    "(a + 1)(b + 1) − 1": lambda a, b, p: ((a + 1) * (b + 1) - 1) % p,
    "a + b + 2ab": lambda a, b, p: (a + b + 2 * a * b) % p,
}
files = pd.Series({name: cache_key(config, f) for name, f in operations.items()}, name="cached as")
files.to_frame()

# %% [markdown]
# ## Checks

# %%
for bases in (compare_bases(table, p), division_bases):
    assert bases.key_frequencies["multiplicative"] and not bases.key_frequencies["additive"]
assert right[held_out].mean() > 0.99 and right[held_out & has_zero].mean() > 0.9
assert by_basis["multiplicative"].median() > 3 * by_basis["additive"].median()
assert standing_out(scans["trained"]) == [vocab.index(0)] and not standing_out(scans["untrained"])
assert division_accuracy > 0.99
assert (np.diag(stripes) > 0.5).all() and (np.diag(stripes.iloc[::-1]) < 0.1).all()

assert starved_bases.gini["multiplicative"] > compare_bases(table, p).gini["multiplicative"]
assert d > 1 and starved.test_accuracy < 1 / d + 0.05 and gaps[twins].max() < gaps[~twins].min()
assert composite.test_accuracy > 0.99 and on_grid.key_frequencies["trained"]
assert not on_grid.key_frequencies["untrained"] and not on_grid.key_frequencies["units shuffled"]
assert non_units.norm.max() < 0.01
assert reopened_accuracy > 0.99 and standing_out(custom_scan) == [-1]
assert not any(compare_bases(custom_table, small).key_frequencies)
assert files.iloc[0] == files.iloc[1] != files.iloc[2]

# %% [markdown]
# ## What this does not show
#
# Each model here is one seed. None was ablated, so we have not shown that it *uses* its waves;
# notebook 06 shows how. A table's spectrum also pools its columns. A wide network can give every
# neuron one clean frequency and still use them all, as the exact solution of Doshi et al. (2024)
# does. Its spectrum is flat, and only `tuning_table` sees the clock. And the helpers need one token
# for each residue: for a model that reads digits, pass its activations at the end of each number.
#
# [Other people's models](../docs/other-models.md) has results on public checkpoints, and on more
# seeds of these models.
#
# ## Exercises
#
# 1. The first network's output layer also has a row for each residue. Are its strongest
#    frequencies the embedding's?
# 2. Plant a wave on the units mod 32, with frequency (1, 3) on their grid. Find it with
#    `compare_bases`. How many units can that one wave not tell from 1, and which?

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 1
keys = compare_bases(table, p).key_frequencies["multiplicative"]
output_norms = spectra(state["out.weight"], p)["multiplicative"]  # nn.Linear is [out, in] already
assert output_norms.idxmax() in keys
assert output_norms[keys].min() > output_norms.median()

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 2
i, j = np.indices(unit_grid(32).shape)  # C₂ × C₈
wave = np.zeros(32)
wave[unit_grid(32)] = np.cos(2 * np.pi * (1 * i / 2 + 3 * j / 8))
found = compare_bases(wave, 32).loc["multiplicative"]
assert found.key_frequencies == [(1, 3)] and found.gcd == 2
assert np.flatnonzero(np.isclose(wave, 1)).tolist() == [1, 15]

# %% [markdown]
# ## The series in brief
#
# - A small transformer first memorises its share of the multiplication table, and much later
#   generalises ([01](01_grokking.ipynb)).
# - Its embedding is a few waves in the discrete logarithm ([02](02_basis_switch.ipynb)). Its
#   neurons ([03](03_neuron_tuning.ipynb)) and singular vectors ([04](04_svd.ipynb)) follow the
#   same waves.
# - It multiplies by adding angles on that clock ([05](05_clock_circuit.ipynb)), and fails when the
#   waves are taken away ([06](06_ablations.ipynb)).
# - Then we asked how far that holds: across primes and seeds ([07](07_primes_and_seeds.ipynb)),
#   against a rival circuit ([08](08_clock_or_pizza.ipynb)), for exponentiation
#   ([09](09_exponentiation.ipynb)), and here for other networks and other groups.
#
# When weights look like noise, ask what symmetry the task has, and look again in its basis. Then
# try to prove yourself wrong.
