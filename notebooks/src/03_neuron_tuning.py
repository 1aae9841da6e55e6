# %% [markdown]
# # 03 · What does each neuron respond to?
#
# To one frequency, in log order. Almost every MLP neuron is a simple wave pattern over log a and
# log b, and the neurons fall into clusters at the key frequencies of the embedding.
#
# *Runs in about 15 seconds.*

# %%
from importlib.util import find_spec

if not find_spec("dlclock_helpers"):
    raise ModuleNotFoundError("First run: %pip install PATH, with the project's folder or wheel.")

import ipywidgets
import numpy as np
import pandas as pd
import plotly.express as px

from dlclock_helpers import plots, settings
from dlclock_helpers.analysis import tuning_table
from dlclock_helpers.fourier import frequency_norms, frequency_norms_2d, frequency_shares_2d
from dlclock_helpers.groups import to_log_order
from dlclock_helpers.metrics import TUNED, key_frequencies, neuron_tuning
from dlclock_helpers.model import activations
from dlclock_helpers.paper import paper_table
from dlclock_helpers.runs import series_run

p, seed = settings.prime(), None  # change either, and our QUICK recipe trains a model for you

plots.use_style()
run = series_run(p, seed)
q = p - 1
run

# %% [markdown]
# ## Tuning, on a planted neuron
#
# A neuron gives one number for each pair (a, b), so it is a picture. A **2-D spectrum** splits the
# picture into products of a wave in one input and a wave in the other.
#
# Let us build a neuron: add a wave in α = log a to a wave in β = log b, both of frequency 3, and
# apply a ReLU.

# %%
alpha, beta = np.indices((q, q))
omega = 2 * np.pi * 3 / q
planted = np.maximum(np.cos(omega * alpha) + np.cos(omega * beta), 0)


def relative_spectrum(picture):
    norms = frequency_norms_2d(picture - picture.mean())
    return norms[:13, :13] / norms.max()


plots.heatmaps(
    {"activation": planted / planted.max(), "2-D spectrum (a corner)": relative_spectrum(planted)},
    "A planted neuron: ReLU(cos ωα + cos ωβ), with k = 3",
    axes=[("α", "β"), ("frequency in α", "frequency in β")],
    colour="share of the largest",
)

# %% [markdown]
# The two waves that went in are at (3, 0) and (0, 3). The ReLU has made something new at (3, 3): a
# *product* of the two waves. Notebook 05 shows how such products add α and β.
#
# Those three places form the block of frequency 3. A neuron's **tuning** is the largest share of
# its variance that lies in any one block, and the paper calls it **tuned** above 85%.

# %%
frequency, tuning = neuron_tuning(frequency_shares_2d(planted))
print(f"The planted neuron has frequency {frequency} and tuning {tuning:.1%}.")

# %% [markdown]
# ## The real neurons
#
# A **hook** is a named point inside the model at which we can read, or change, what passes. This
# reads the neurons at "=" for five pairs:

# %%
_, cache = run.model.run_with_cache(run.test_tokens[:5], names_filter="blocks.0.mlp.hook_post")
cache["blocks.0.mlp.hook_post"][:, -1].shape

# %% [markdown]
# `activations` does the same for every pair, in batches. If the neurons work on logarithms, they
# should be tuned in log order and not in integer order.

# %%
neurons = activations(run.model, "blocks.0.mlp.hook_post")  # [a, b, neuron]
table = tuning_table(neurons, p)

both = table[["additive_tuning", "multiplicative_tuning"]].set_axis(list(plots.BASIS), axis=1)
figure = px.histogram(
    both,
    barmode="overlay",
    opacity=0.9,
    color_discrete_map=plots.BASIS,
    title=f"The tuning of all {len(table)} neurons, in each basis",
    labels={"value": "tuning (share of variance at the best frequency)", "variable": "basis"},
)
figure.update_traces(xbins={"start": 0, "end": 1.001, "size": 0.02}).update_yaxes(title="neurons")
figure.add_vline(TUNED, line_dash="dot", annotation_text="tuned", annotation_position="top")

# %% [markdown]
# ## Clusters
#
# Which frequencies do they choose? Here is each neuron's whole spectrum, with the neurons sorted by
# their best frequency.

# %%
in_log_order = to_log_order(neurons, p, axes=(0, 1))
shares = frequency_shares_2d(in_log_order)  # [frequency, neuron]
by_cluster = table.sort_values(["multiplicative_frequency", "multiplicative_tuning"]).index
px.imshow(
    shares[:, by_cluster].astype(np.float32),
    y=np.arange(1, len(shares) + 1),
    aspect="auto",
    origin="lower",
    title="Each neuron keeps to one frequency",
    labels={"x": "neurons, sorted", "y": "frequency k", "color": "share of<br>variance"},
)

# %%
keys = key_frequencies(frequency_norms(to_log_order(run.model.W_E[:p], p)))
tuned = table[table.multiplicative_tuning > TUNED]
clusters = tuned.groupby("multiplicative_frequency").multiplicative_tuning.agg(["size", "mean"])
clusters = clusters.set_axis(["tuned neurons", "mean tuning"], axis=1).rename_axis("frequency")
clusters.assign(**{"key in the embedding": clusters.index.isin(keys)}).round(3)

# %% [markdown]
# The neurons were measured with no reference to the embedding, and they pick out its frequencies.
# A weak key may have no cluster of its own; notebook 05 looks at those.
#
# ## Browse the neurons
#
# The same numbers are a speckle in integer order and a lattice in log order. High frequencies make
# fine lattices; look at the spectrum for those.


# %%
def show_neuron(neuron):
    top = neurons[1:, 1:, neuron].max() or 1  # a dead neuron is zero everywhere
    picture = in_log_order[:, :, neuron]
    norms = frequency_norms_2d(picture - picture.mean())
    k, share = table.multiplicative_frequency[neuron], table.multiplicative_tuning[neuron]
    return plots.heatmaps(
        {
            "integer order": np.minimum(neurons[:, :, neuron] / top, 1),
            "log order": picture / top,
            "2-D spectrum, log order": norms / (norms.max() or 1),
        },
        f"Neuron {neuron}: frequency {k}, tuning {share:.0%}",
        axes=[("a", "b"), ("α = log a", "β = log b"), ("frequency in α", "frequency in β")],
        colour="share of the largest",
    )


lowest = tuned[tuned.multiplicative_frequency == tuned.multiplicative_frequency.min()]
first = int(lowest.multiplicative_tuning.idxmax())
plots.explore(show_neuron, neuron=ipywidgets.IntSlider(first, 0, len(table) - 1))

# %% [markdown]
# ## Controls
#
# The additive basis was one control. An untrained model, a memorising one and a random order are
# three more: if they too gave tuned neurons, tuning would mean nothing.

# %%
shuffle = np.random.default_rng(0).permutation(np.arange(1, p))
pictures = {
    "trained, log order": in_log_order,
    "trained, random order": neurons[shuffle][:, shuffle],
    "untrained, log order": to_log_order(activations(run.model_at(0)), p, axes=(0, 1)),
    "memorising, log order": to_log_order(
        activations(run.model_at(run.overfit_epoch)), p, axes=(0, 1)
    ),
}
tunings = pd.DataFrame({k: neuron_tuning(frequency_shares_2d(v))[1] for k, v in pictures.items()})
pd.DataFrame({"tuned neurons": (tunings > TUNED).sum(), "mean tuning": tunings.mean().round(3)})

# %% [markdown]
# Any tuning in the memorising model is the start of the clock, which notebook 06 follows as it
# forms. Expect more of it with `QUICK` at a small prime, where memorising and grokking overlap.
#
# ## Beside the paper

# %%
paper_table(run).filter(regex="[Tt]un", axis=0)

# %% [markdown]
# Few neurons reach 100%, and nor did the planted one: a ReLU also makes waves at multiples of k.
#
# ## Checks

# %%
assert len(tuned) > len(table) / 4 and not (table.additive_tuning > TUNED).any()
assert tuned.multiplicative_frequency.isin(keys).mean() > 0.8
counts = (tunings > TUNED).sum()
assert counts["trained, random order"] == counts["untrained, log order"] == 0
assert counts["memorising, log order"] < len(tuned) / 2

# %% [markdown]
# ## What this does not show
#
# That a neuron matters. Tuning is a share, so a neuron that is almost silent can be perfectly
# tuned. And most of a block's variance can be the waves in α and β alone, which add nothing up.
#
# ## Exercises
#
# 1. Remove the ReLU from the planted neuron. What happens to its tuning, and to the product at
#    (3, 3)?
# 2. Take the neuron first shown in the browser. Find the place in its 2-D spectrum that holds the
#    product of waves, and show that it is larger than every other place off the two axes.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 1
linear = np.cos(omega * alpha) + np.cos(omega * beta)
assert np.isclose(neuron_tuning(frequency_shares_2d(linear))[1], 1)  # perfectly tuned,
assert np.isclose(frequency_norms_2d(linear)[3, 3], 0)  # and useless: it has no product

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 2
products = frequency_norms_2d(in_log_order[:, :, first])[1:, 1:]  # [j − 1, k − 1]
k = table.multiplicative_frequency[first]
assert products[k - 1, k - 1] == products.max()

# %% [markdown]
# Next: [04 · What shape is the embedding?](04_svd.ipynb)
