# %% [markdown]
# # 01 · Can a network learn to multiply, long after it has memorised?
#
# Yes. A small transformer first memorises its training examples of a·b mod p and fails on the
# rest; much later, and quite suddenly, it gets them all right. This is called **grokking**.
#
# *Runs in about 10 seconds, plus two short trainings of about 10 seconds each.*
#
# This series reproduces *The Discrete-Log Clock: How a Transformer Learns Modular Multiplication*
# (arXiv 2606.17399), which we call "the paper", and then goes beyond it. You need some PyTorch and
# no number theory.

# %%
from importlib.util import find_spec

if not find_spec("dlclock_helpers"):
    raise ModuleNotFoundError("First run: %pip install PATH, with the project's folder or wheel.")

from dataclasses import replace

import numpy as np
import plotly.express as px
import torch

from dlclock_helpers import plots, settings
from dlclock_helpers.runs import cached_run, quick_config, series_run
from dlclock_helpers.training import train

p, seed = settings.prime(), None  # change either, and our QUICK recipe trains a model for you

plots.use_style()
run = series_run(p, seed)
run

# %% [markdown]
# ## The task
#
# "a·b mod p" is the remainder when a·b is divided by p. For p = 7, 4·5 = 20 leaves 6. The possible
# remainders, 0..p−1, are called **residues**. We leave zero out, since its products are all zero.
#
# Here is the whole task for p = 7, with part of it hidden. The model sees some entries of such a
# table, and must fill in the rest.

# %%
small = np.outer(range(1, 7), range(1, 7)) % 7
hidden = np.random.default_rng(0).random(small.shape) < 0.4
for row in np.where(hidden, "?", small.astype(str)):
    print(*row)

# %% [markdown]
# Each example is three tokens: a, b and "=". The token for a residue is just its number, and "="
# is token p. The model is never told that the tokens are numbers, or that they have an order.

# %%
print(f"{len(run.train_tokens):,} pairs for training, and {len(run.test_tokens):,} for testing:")
for tokens, label in zip(run.train_tokens[:3].tolist(), run.train_labels.tolist(), strict=False):
    print(tokens, "→", label)

# %% [markdown]
# ## The model
#
# It is a one-layer transformer, a TransformerLens `HookedTransformer`, with no biases or
# normalisation to get in the way.
#
# 1. The **embedding** W_E turns each token into a vector, and W_pos adds its position.
# 2. Four **attention** heads (W_Q, W_K, W_V, W_O) bring a and b to the "=" position.
# 3. An **MLP** (W_in, W_out) of 512 ReLU neurons mixes them.
# 4. The **unembedding** W_U gives a score, or **logit**, for each possible answer.

# %%
for name, weight in run.model.named_parameters():
    if weight.requires_grad:
        print(f"{name:20} {list(weight.shape)}")

a, b, equals = run.test_tokens[0].tolist()
logits = run.model(torch.tensor([[a, b, equals]]))[0, -1]
print(f"\nOn a pair it never saw, it says {a}·{b} = {logits.argmax()}. The answer is {a * b % p}.")

# %% [markdown]
# ## Memorising, then grokking
#
# An **epoch** is one step of AdamW on the whole training set. We mark the first recorded epoch at
# which each accuracy reaches 99%.

# %%
marks = {"memorised": run.memorise_epoch, "grokked": run.grok_epoch}
plots.training_curves(run.history, f"Learning a·b mod {p}", marks)

# %%
then = run.history.set_index("epoch").loc[run.memorise_epoch]
print(f"At epoch {run.memorise_epoch:,} it had memorised, and scored {then.test_accuracy:.0%} on")
print(f"the test set (chance is {1 / (p - 1):.1%}). It grokked at epoch {run.grok_epoch:,}.")
print("The paper's run, at p = 113, groks between epochs 9,000 and 14,000.")

# %% [markdown]
# Do not read much into the exact epoch. Rounding alone moves it by thousands, and we chose the
# bundled run's rounding to fall in the paper's range; [the results page](../docs/results.md) lists
# the others.
#
# With the paper's recipe the loss has regular **spikes**. The paper's curve has them too, though
# they start later. Near a loss of 10⁻⁷, float32 rounds the right answer's gradient towards zero;
# training is thrown off, and recovers. Notebook 07 removes them, to see what they change.
#
# ## Watch it happen
#
# The paper's recipe takes thousands of epochs. `QUICK` is **our** recipe, not the paper's: the same
# model and data, with a higher learning rate and more weight decay. Run this cell and watch.

# %%
config = quick_config(p, seed=0)  # QUICK; below p = 59 it trains on a larger share of the pairs
mine = train(config, watch=plots.watch_training("Our QUICK recipe, live", config.epochs))
mine

# %% [markdown]
# ## Control: no weight decay
#
# Why should the model change once it has memorised? The usual explanation is **weight decay**,
# which shrinks every weight a little at each step. A look-up table needs large weights and a rule
# needs smaller ones, so the rule wins in the end. If so, the same run without decay should stay
# stuck.

# %%
control = cached_run(replace(config, weight_decay=0))
print(control)
plots.training_curves(control.history, "The same run with no weight decay")

# %%
norms = mine.history[["epoch"]].assign(
    **{"with decay": mine.history.weight_norm, "without": control.history.weight_norm}
)
px.line(
    norms,
    x="epoch",
    y=["with decay", "without"],
    title="The size of the weights",
    labels={"value": "norm of all the weights", "variable": ""},
    color_discrete_sequence=[plots.PALETTE[2], plots.GREY],
).update_yaxes(rangemode="tozero")

# %% [markdown]
# Without decay the model memorises just as well, its weights stay large, and it does not grok.
#
# ## Checks

# %%
predictions = run.model(run.test_tokens)[:, -1].argmax(-1)
assert (predictions == run.test_tokens[:, 0] * run.test_tokens[:, 1] % p).float().mean() >= 0.99
assert run.memorise_epoch <= run.grok_epoch  # at a large prime, QUICK does both at once
assert mine.test_accuracy >= 0.99
assert control.memorise_epoch is not None and control.grok_epoch is None

# %% [markdown]
# ## What this does not show
#
# That the control would *never* grok: we only ran it for as long as the other. Nor does a curve say
# what the model learned. That is the rest of the series.
#
# ## Exercises
#
# 1. Since a·b = b·a, a model could get a test pair right just by having memorised its mirror image.
#    What share of the test pairs have their mirror image in the training set? Could that explain
#    the final accuracy?
# 2. The model never saw the token 0. What does it say for 0·b?

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 1
seen = {(a, b) for a, b, _ in run.train_tokens.tolist()}
mirrored = np.mean([(b, a) in seen for a, b, _ in run.test_tokens.tolist()])
assert abs(mirrored - run.config.train_fraction) < 0.1  # about the training fraction,
assert mirrored < run.test_accuracy - 0.1  # which is far short of the accuracy

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 2
answers = run.model(torch.tensor([[0, b, p] for b in range(1, p)]))[:, -1].argmax(-1)
assert (answers != 0).all()  # always wrong: 0 was never an answer in training either

# %% [markdown]
# Next: [02 · Why does the embedding look like noise?](02_basis_switch.ipynb)
