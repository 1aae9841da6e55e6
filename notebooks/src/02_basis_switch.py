# %% [markdown]
# # 02 · Why does the embedding look like noise?
#
# Because we read it in the wrong order. Sort the residues by their discrete logarithm, and the
# same embedding becomes a handful of clean waves.
#
# *Runs in about 15 seconds.*

# %%
from importlib.util import find_spec

if not find_spec("dlclock_helpers"):
    raise ModuleNotFoundError("First run: %pip install PATH, with the project's folder or wheel.")

import ipywidgets
import numpy as np

from dlclock_helpers import plots, settings
from dlclock_helpers.analysis import compare_bases, spectra
from dlclock_helpers.fourier import as_array, frequency_norms
from dlclock_helpers.groups import (
    discrete_log,
    powers,
    primitive_root,
    primitive_roots,
    to_log_order,
)
from dlclock_helpers.metrics import gini, key_frequencies
from dlclock_helpers.paper import paper_table
from dlclock_helpers.runs import series_run

p, seed = settings.prime(), None  # change either, and our QUICK recipe trains a model for you

plots.use_style()
run = series_run(p, seed)
q, g = p - 1, primitive_root(p)
run

# %% [markdown]
# ## Logarithms, by hand
#
# Take the prime 7. Start at 1, keep multiplying by 3, and keep only the remainder mod 7.

# %%
cycle = [3**alpha % 7 for alpha in range(7)]
cycle

# %% [markdown]
# The powers of 3 visit every non-zero residue once, and then start again. A number that does this
# is a **primitive root**, g, and every prime has one. So each non-zero a is g^α for just one α in
# 0..p−2. That α is the **discrete logarithm** of a. Zero has none, so the task leaves it out.
#
# Like any logarithm, it turns multiplying into adding. The powers repeat every q = p − 1 steps, so
# the logarithms add mod q, like hours on a clock.

# %%
log = {a: alpha for alpha, a in enumerate(cycle[:6])}
gamma = (log[4] + log[5]) % 6
print(f"log 4 + log 5 = {log[4]} + {log[5]} = {gamma} (mod 6), and 3^{gamma} = {cycle[gamma]}.")
print(f"Check: 4 · 5 = 20 = {4 * 5 % 7} (mod 7).")

alpha, beta, gamma = discrete_log([7, 15, 7 * 15], p)
print(f"Mod {p}, with g = {g}: log 7 = {alpha}, log 15 = {beta}, and log(7 · 15) = {gamma}.")

# %% [markdown]
# **Log order** lists the residues as g⁰, g¹, g², … in place of 0, 1, 2, …. Here is the whole
# multiplication table in both orders. Only the order of its rows and columns changes.

# %%
products = np.outer(range(p), range(p)) % p
plots.heatmaps(
    {"integer order": products, "log order": to_log_order(products, p, axes=(0, 1))},
    f"The multiplication table mod {p}",
    axes=[("a", "b"), ("α = log a", "β = log b")],
    colour="a·b mod p",
)

# %% [markdown]
# In log order the product depends on α + β alone, so the table is diagonal stripes.
#
# ## Two spectra of one embedding
#
# A **spectrum** splits a table into waves that run down its rows. Frequency k is the pair cos(ωx)
# and sin(ωx), which go round k times over the n rows: ω = 2πk/n. Frequency n − k is the same pair,
# so k stops at n/2. A frequency's **norm** says how much of the table lies along that pair. The
# order of the rows chooses the basis:
#
# - integer order gives the **additive** basis, waves in a. This is the usual Fourier basis;
# - log order gives the **multiplicative** basis, waves in log a, known as multiplicative
#   characters.
#
# Try it where we know the answer: a wave of frequency 5, planted in log a.

# %%
planted = np.zeros(p)
planted[powers(p)] = np.cos(2 * np.pi * 5 * np.arange(q) / q)
plots.spectrum(spectra(planted, p), "A planted wave, cos(2π · 5 · log a / q)")

# %% [markdown]
# The **Gini** coefficient in each heading is 0 for a flat spectrum and nearly 1 for a single peak.
# One pure wave looks like noise in the wrong basis.
#
# Now the model. Its embedding has a row of 128 numbers for each residue. If it works with
# logarithms, it should look like a few planted waves. The paper's whole idea is the second line
# below.

# %% tags=["readme-picture"]
table = as_array(run.model.W_E[:p])  # row r is residue r; the last row of W_E is "="
norms = frequency_norms(to_log_order(table, p))
keys = key_frequencies(norms)

plots.spectrum(
    {"additive": frequency_norms(table), "multiplicative": norms},
    f"One embedding for a·b mod {p}, read in two bases",
)

# %%
bases = compare_bases(table, p)
bases.round(3)

# %% [markdown]
# A **key frequency** has a norm above five times the median. The **participation ratio** counts
# roughly how many frequencies share the energy. The **gcd** is the largest factor common to q and
# all the keys; it must be 1, or some residues would look alike at every key frequency.
#
# ## Why the additive spectrum is flat
#
# This is no accident of training. Write a multiplicative wave as χ(a) = exp(iω·log a), so that
# χ(ab) = χ(a)·χ(b). Its additive coefficient at frequency j is the **Gauss sum**
#
# > G(j) = Σ χ(a)·exp(−2πi·ja/p), summed over a = 1..p−1.
#
# As a runs over the non-zero residues, so does b = ja. Substituting gives G(j) = G(1)/χ(j), and
# |χ(j)| = 1. So every additive frequency has *exactly* the same size, which turns out to be √p.

# %%
chi = np.zeros(p, dtype=complex)
chi[powers(p)] = np.exp(2j * np.pi * 5 * np.arange(q) / q)
gauss_sums = np.abs(np.fft.fft(chi))[1:]
print(f"|G(j)| runs from {gauss_sums.min():.9f} to {gauss_sums.max():.9f}; √p = {p**0.5:.9f}.")

circle = np.stack([chi.real, chi.imag], axis=1)
plots.spectrum(spectra(circle, p), "A cosine and its sine together: exactly flat")

# %% [markdown]
# A lone cosine is the sum of two such waves, which interfere; that made the first planted spectrum
# ragged. The model keeps cosines and sines together, so its spectrum is nearly flat. The sparser
# an embedding is in one basis, the denser it must look in the other.
#
# ## Controls
#
# Perhaps log order makes anything look sparse, or any shuffle would do. Three controls could show
# that: the model before training, the model while it has only memorised, and a random order.

# %%
rng = np.random.default_rng(0)
controls = {
    "untrained, log order": to_log_order(run.model_at(0).W_E[:p], p),
    "memorising, log order": to_log_order(run.model_at(run.overfit_epoch).W_E[:p], p),
    "trained, random order": rng.permutation(table[1:]),
}
controls = {name: frequency_norms(rows) for name, rows in controls.items()}
shuffled = [gini(frequency_norms(rng.permutation(table[1:]))) for _ in range(200)]
print(f"The best of 200 random orders has Gini {max(shuffled):.2f}; log order, {gini(norms):.2f}.")
plots.spectrum(controls, "Three controls")

# %% [markdown]
# None has a key frequency, though a memorising model may show the first hint of one. Sparsity takes
# both the training and the right order.
#
# ## Watch it sharpen
#
# Press Play. The key frequencies start to rise while the test accuracy is still poor, and the rest
# fade as the model groks.

# %%
accuracy = run.history.set_index("epoch").test_accuracy
over_time = {epoch: spectra(run.model_at(epoch).W_E[:p], p) for epoch in run.snapshot_epochs}
top = 1.05 * max(both["multiplicative"].max() for both in over_time.values())

frames = {}
for epoch, both in over_time.items():
    title = f"Test accuracy {accuracy[epoch]:.0%}, Gini {gini(both['multiplicative']):.2f}"
    frames[epoch] = plots.spectrum(both, title, show_gini=False).update_yaxes(range=[0, top])
plots.add_frames(frames, "epoch ", start=-1)

# %% [markdown]
# ## Another primitive root
#
# The model was never told g. Another root only renumbers the clock, so the peaks move and their
# heights do not. Frequencies mean nothing until you state the root; we always use the smallest.


# %%
def with_root(root):
    moved = frequency_norms(to_log_order(table, p, root))
    title = f"g = {root}: key frequencies {key_frequencies(moved)}"
    return plots.spectrum({"multiplicative": moved}, title)


roots = primitive_roots(p)
plots.explore(with_root, root=ipywidgets.Dropdown(options=roots, value=roots[1]))

# %% [markdown]
# ## The paper's table
#
# The paper's additive basis has period p − 1, over the residues 1..p−1. The additive waves mod p
# have period p, and we use those everywhere else. The table gives both. Its last five rows are the
# subject of the next two notebooks.

# %%
paper_table(run)

# %% [markdown]
# The digits differ because training is chaotic, and rounding differs between machines. A run may
# keep an extra, weaker key frequency, which raises its participation ratio. And each loss spike
# stirs the small frequencies, so the Gini depends on the epoch at which you look. Notebook 07
# measures both.
#
# ## Checks

# %%
assert keys and not bases.key_frequencies["additive"]
assert gini(norms) > 3 * bases.gini["additive"] and gini(norms) > max(shuffled)
assert all(not key_frequencies(control) for control in controls.values())
assert np.allclose(gauss_sums, p**0.5)
assert np.allclose(np.sort(norms), np.sort(frequency_norms(to_log_order(table, p, roots[1]))))

# %% [markdown]
# ## What this does not show
#
# That the model *uses* these waves. A spectrum describes weights, and a model can be sparse and
# still wrong. Notebook 06 takes the waves away to see what breaks.
#
# ## Exercises
#
# 1. The top frequency, k = q/2, has a cosine and no sine, and it only takes the values +1 and −1.
#    Show that it is +1 exactly on the squares mod p. (It is called the Legendre symbol.)
# 2. Let h be another primitive root, with log h = m. Predict the key frequencies under h from those
#    under g, and check your prediction.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 1
residues = np.arange(1, p)
wave = np.cos(np.pi * discrete_log(residues, p))  # ω = π; and squaring doubles a logarithm
assert set(residues[wave > 0]) == set(residues**2 % p)

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 2
m = discrete_log(roots[1], p)  # one step of h is m steps of g, so k becomes k·m; and −k is k
predicted = sorted(min(k * m % q, -k * m % q) for k in keys)
assert predicted == key_frequencies(frequency_norms(to_log_order(table, p, roots[1])))

# %% [markdown]
# Next: [03 · What does each neuron respond to?](03_neuron_tuning.ipynb)
