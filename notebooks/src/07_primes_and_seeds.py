# %% [markdown]
# # 07 · Does every run find the clock?
#
# Nearly every run that groks does, at every prime we tried. Which frequencies it picks depends
# mostly on the split, and how sparse it looks depends on when and how you measure.
#
# *Runs in about 10 seconds from the bundled tables. At another prime it trains a dozen models.*

# %%
from importlib.util import find_spec

if not find_spec("dlclock_helpers"):
    raise ModuleNotFoundError("First run: %pip install PATH, with the project's folder or wheel.")

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import plotly.express as px

from dlclock_helpers import plots, settings
from dlclock_helpers.analysis import spectra
from dlclock_helpers.config import Config
from dlclock_helpers.metrics import gini, key_frequencies
from dlclock_helpers.runs import quick_config, series_run
from dlclock_helpers.survey import wilson_interval
from dlclock_helpers.sweeps import load_table, sweep

p = settings.prime()  # change it, and the notebook trains a small sweep of its own

plots.use_style()
run = series_run(p)
rng = np.random.default_rng(0)
run

# %% [markdown]
# ## The sweeps
#
# A **sweep** trains a list of configurations and returns a row for each. The full-size sweeps take
# hours on two cores, so at p = 113 we read their tables; `scripts/bundle_tables.py` makes them. At
# any other prime we run these small versions, through the same code.

# %%
quick = quick_config(p)
paper = Config(p=p, train_fraction=quick.train_fraction, stop_loss=0.01, stop_patience=100)
small = {
    "paper_primes": [paper],
    "paper_seeds": [paper],
    "paper_rounding": [paper, replace(paper, pair_order=1)],
    "paper_exact": [quick, replace(quick, loss="exact")],
    "quick_primes": [replace(quick, seed=0), quick_config(37, seed=0)],
    "quick_seeds": [replace(quick, seed=s) for s in range(3)],
    "quick_splits": [replace(quick, seed=s, split_seed=t) for s, t in product((0, 1), (598, 599))],
    "quick_map": [
        replace(quick, seed=0, train_fraction=fraction, weight_decay=decay)
        for fraction, decay in product((0.2, quick.train_fraction), (0, 3))
    ],
}
bundled = p == settings.FULL_SIZE
tables = {name: load_table(name) if bundled else sweep(small[name]) for name in small}
for table in tables.values():
    table["keys"] = [set(map(int, text.split())) for text in table.keys_3x.fillna("")]
    table["grokked"] = table.test_accuracy >= 0.99
    table["mechanism"] = table.mechanism.eq(True)  # a run that raised an error does not count
print("Read from bundled tables:" if bundled else "Trained just now:")
print({name: len(table) for name, table in tables.items()})

# %% [markdown]
# ## What counts as the mechanism?
#
# We fixed the test before running any sweep. Keys are the frequencies above 3 times the median, as
# in the paper's own sweep. A run **shows the mechanism** if it is all three of:
#
# - **grokked**: at least 99% test accuracy;
# - **sparse**: it has keys, they are at most a quarter of the frequencies, and the additive basis
#   has none;
# - **causal**: an embedding with only the keys keeps 95% accuracy, and one without them at most
#   10%.
#
# Rates come with a 95% Wilson interval, which is honest about small samples:


# %%
def rate(outcomes):
    low, high = wilson_interval(outcomes.sum(), len(outcomes))
    return f"{outcomes.sum()}/{len(outcomes)} ({low:.0%}–{high:.0%})"


COLUMNS = ["grok_epoch", "test_accuracy", "gini_additive", "gini_multiplicative", "tuned_share"]
print(rate(np.array([True] * 4 + [False])), "against", rate(np.array([True] * 80 + [False] * 20)))

# %% [markdown]
# ## The paper's recipe, on its primes
#
# As in the paper's notebook, the seed is 43, and a run stops once the test loss has stayed under
# 0.01 for 500 epochs. We give up at 40,000 epochs, and it allows 100,000. The paper's columns are
# from that notebook, which trains 113 separately.

# %%
theirs = pd.DataFrame.from_dict(
    {
        59: (14_648, "4 13 24 29"),
        61: (23_519, "3 4 19 26 30"),
        67: (36_080, "10 15 22 26"),
        71: (23_918, "2 11 12 28"),
        73: (23_358, "10 20 27 29 36"),
        79: (15_518, "10 16 20 31 33 34 39"),
        83: (14_078, "10 20 26 34 37 41"),
        89: (12_960, "5 7 24 40 44"),
        97: (12_066, "2 3 4 6 24 31 48"),
    },
    orient="index",
    columns=["paper's epochs", "paper's keys"],
)
ours = tables["paper_primes"].set_index("p")[["trained_epochs", "keys_3x", *COLUMNS, "mechanism"]]
theirs.astype(str).reindex(ours.index, fill_value="–").join(ours).round(3)

# %% [markdown]
# In the bundled table most keys are the paper's, though rounding differs; the top frequency is the
# one that we most often lack.
#
# And on several seeds at one prime. The paper says that about 80% of seeds show the mechanism, with
# Gini 0.45–0.61.

# %%
tables["paper_seeds"].set_index("seed")[["keys_3x", *COLUMNS, "mechanism"]].round(2)

# %% [markdown]
# ## Our QUICK recipe, on many more

# %%
primes, seeds = tables["quick_primes"], tables["quick_seeds"]
px.strip(
    primes.astype({"p": str}).rename(columns={f"gini_{basis}": basis for basis in plots.BASIS}),
    x="p",
    y=list(plots.BASIS),
    color="variable",
    stripmode="overlay",
    hover_data=["seed", "test_accuracy", "keys_3x"],
    color_discrete_map=plots.BASIS,
    title="QUICK at each prime: a dot for each seed, in each basis",
    labels={"value": "Gini of the embedding", "variable": "basis"},
).update_xaxes(type="category")

# %%
by_prime = primes.assign(key_count=primes["keys"].map(len)).groupby("p")
by_prime[[*COLUMNS, "key_count"]].median().round(2).assign(mechanism=by_prime.mechanism.agg(rate))

# %% [markdown]
# Those are medians over seeds; the two large primes have one run each, and 401's is half as long,
# which may be why it keeps so many keys. Here are the rates for whole sweeps. The control is the
# runs with no weight decay, from the map at the end: a test that passed those would be worthless.

# %%
groups = {
    name: tables[name] for name in ("paper_primes", "paper_seeds", "quick_primes", "quick_seeds")
}
groups["control: no decay"] = tables["quick_map"].query("weight_decay == 0")
parts = ["grokked", "sparse", "causal", "mechanism"]
pd.DataFrame({name: table[parts].eq(True).agg(rate) for name, table in groups.items()}).T

# %% [markdown]
# ### The runs that fail

# %%
everything = pd.concat(groups, names=["sweep", "row"]).drop("control: no decay")
failed = everything[~everything.mechanism].droplevel("row")
ablations = ["accuracy_only_keys", "accuracy_without_keys"]
failed[["p", "seed", "test_accuracy", "gini_multiplicative", "keys_3x", "gcd", *ablations]].round(3)

# %% [markdown]
# In the bundled tables, most failures are near misses: sparse, nearly right, and at chance without
# their keys, but short of 99%, or of 95% with the keys alone. They look like unfinished clocks, not
# another algorithm. The exception is a run that was still memorising when its epochs ran out.
#
# ## Which frequencies win?
#
# No frequency is special in the mathematics, apart from the top one, the Legendre symbol. So we
# compare with a **uniform choice**: each run picks as many keys as it really has, at random.


# %%
def counts(key_sets):
    return np.bincount([k for keys in key_sets for k in keys], minlength=p // 2 + 1)[1:]


def p_value(observed, by_chance):
    return (1 + np.sum(np.array(by_chance) >= observed)) / (1 + len(by_chance))


won = counts(seeds["keys"])
uniform = [counts(1 + rng.permutation(p // 2)[: len(k)] for k in seeds["keys"]) for _ in range(999)]
uneven = p_value(won.var(), np.var(uniform, axis=1))
figure = px.bar(
    x=np.arange(1, len(won) + 1),
    y=won,
    title=f"Keys over {len(seeds)} seeds with one split; p-value against uniform: {uneven:.3f}",
    labels={"x": "frequency k", "y": "runs in which it is key"},
    color_discrete_sequence=[plots.BASIS["multiplicative"]],
)
low, high = np.percentile(uniform, [2.5, 97.5])
band = {"annotation_text": "uniform choice, 95%", "annotation_position": "outside top"}
figure.add_hrect(low, high, fillcolor=plots.GREY, opacity=0.3, line_width=0, **band)

# %%
legendre = {}
for name in ("quick_seeds", "quick_primes", "paper_primes"):
    table = tables[name]
    is_key = np.array([n // 2 in keys for n, keys in zip(table.p, table["keys"], strict=True)])
    chance = (table["keys"].map(len) / (table.p // 2)).to_numpy()
    by_chance = (rng.random((9999, len(table))) < chance).sum(1)
    legendre[name] = [rate(is_key), f"{chance.mean():.0%}", p_value(is_key.sum(), by_chance)]
pd.DataFrame(legendre, ["Legendre symbol is key", "uniform choice", "p-value"]).T

# %% [markdown]
# A small **p-value** means that a uniform choice would seldom do as well. In the bundled tables the
# choice is far from uniform, and with `QUICK` the Legendre symbol wins more often than chance. But
# the seeds at one prime share a split, so those p-values are too confident. With the paper's recipe
# the excess is not significant; the paper's own sweep has it at 8 of its 10 primes.
#
# ## The seed, or the split?
#
# Which pairs are for training is decided by a seed of its own. Vary the two apart, and ask how many
# keys two runs share (as a share of the keys that either has). Runs with nothing in common are the
# control, and the p-values come from shuffling the runs among the cells of the grid.

# %%
grid = tables["quick_splits"]
first, second = np.array(list(combinations(range(len(grid)), 2))).T
overlap = np.array([[len(x & y) / max(len(x | y), 1) for y in grid["keys"]] for x in grid["keys"]])
same = {c: grid[c].to_numpy()[first] == grid[c].to_numpy()[second] for c in ("seed", "split_seed")}
same["nothing"] = ~same["seed"] & ~same["split_seed"]
shuffles = [rng.permutation(len(grid)) for _ in range(999)]

shared = {}
for name, pairs in same.items():
    i, j = first[pairs], second[pairs]
    by_chance = [overlap[s[i], s[j]].mean() for s in shuffles]
    shared[f"{name} in common"] = [overlap[i, j].mean(), p_value(overlap[i, j].mean(), by_chance)]
pd.DataFrame(shared, ["keys shared", "p-value"]).T.round(3)

# %% [markdown]
# In the bundled grid the split has the larger say. So the favourites in the bar chart belong to
# that one split, and need not be special to the prime.
#
# ## How much is the measurement?
#
# **The threshold.** The same runs, counted at 3 and at 5 times the median:

# %%
key_counts = everything[["keys_3x", "keys_5x"]].fillna("").map(lambda text: len(text.split()))
key_counts.groupby("sweep").agg(["min", "median", "max"])

# %% [markdown]
# **The stopping time.** One run, the one that the other notebooks study, measured at snapshots
# after it has grokked:

# %%
later = {}
for epoch in [e for e in run.snapshot_epochs if e >= run.grok_epoch][::2] + [run.epoch]:
    norms = spectra(run.model_at(epoch).W_E[:p], p)["multiplicative"]
    later[epoch] = [round(gini(norms), 2), key_frequencies(norms, 3), key_frequencies(norms, 5)]
pd.DataFrame(later, ["Gini", "keys at 3×", "keys at 5×"]).T.rename_axis("epoch")

# %% [markdown]
# **The precision of the loss.** The "exact" loss is the same function, written so that float32 does
# not round it to zero. It has no spikes. Here is one run with each, at a smaller prime.

# %%
tables["paper_exact"].set_index("loss")[
    ["p", "trained_epochs", "keys_3x", "keys_5x", *COLUMNS]
].round(2)

# %% [markdown]
# **Rounding alone.** These runs have the same seed, split and mathematics. They differ only in the
# order in which the training pairs are added up, which changes the last bit of each gradient.

# %%
tables["paper_rounding"].set_index("pair_order")[["keys_3x", "keys_5x", *COLUMNS]].round(2)

# %% [markdown]
# So a Gini or a count of keys is not a property of the algorithm alone. Quote it with the
# threshold, the epoch and the loss. And a grokking epoch is good to a few thousand at best.
#
# ## Where does grokking happen?
#
# Each cell is the median epoch at which `QUICK` groks. A blank means that some seed did not, within
# the run's epochs.

# %%
area = tables["quick_map"]
area = area.assign(epoch=area.grok_epoch.astype(float).where(area.grokked, np.inf))
median = area.pivot_table("epoch", "weight_decay", "train_fraction", "median")
px.imshow(
    median.replace(np.inf, np.nan).rename(index=str, columns="{:.0%}".format),
    text_auto=".0f",
    origin="lower",
    aspect="auto",
    title=f"Time to grok at p = {area.p[0]}, in runs of {area.epochs[0]} epochs",
    labels={"x": "training fraction", "y": "weight decay", "color": "epochs"},
).update_xaxes(type="category", showgrid=False).update_yaxes(type="category", showgrid=False)

# %% [markdown]
# In the bundled map, more data is always faster, and weight decay has a window: with none the model
# memorises, and with too much it cannot settle.
#
# ## Checks

# %%
assert everything.mechanism.mean() > 0.75
assert not groups["control: no decay"].mechanism.any()
grokked = everything[everything.grokked]
assert (grokked.gini_multiplicative > 2 * grokked.gini_additive).all()
assert later[run.epoch][0] > 0.3

# %% [markdown]
# ## What this does not show
#
# That the clock is the only solution: every run here has one architecture and one optimiser. And
# the test looks at the embedding, so two algorithms that start from the same circles would both
# pass it. The next notebook tells them apart.
#
# ## Exercises
#
# 1. A run whose keys all share a factor with q cannot tell some answers apart. Check that no run
#    with gcd above 1 passes the causal test.
# 2. How many seeds, all of them successes, would put the Wilson interval above 95%?

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 1
every_run = pd.concat(tables.values())
assert not every_run[every_run.gcd > 1].causal.any()

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 2
needed = next(n for n in range(1, 1000) if wilson_interval(n, n)[0] > 0.95)
assert needed == 73

# %% [markdown]
# Next: [08 · Clock or Pizza?](08_clock_or_pizza.ipynb)
