# %% [markdown]
# # 04 · What shape is the embedding?
#
# A few circles. The singular value decomposition, which knows nothing about logarithms, finds a
# small number of directions, and pairs of them place the residues round a clock face in log order.
#
# *Runs in about 10 seconds.*

# %%
from importlib.util import find_spec

if not find_spec("dlclock_helpers"):
    raise ModuleNotFoundError("First run: %pip install PATH, with the project's folder or wheel.")

import numpy as np
import pandas as pd
import plotly.express as px

from dlclock_helpers import plots, settings
from dlclock_helpers.fourier import as_array, frequency_norms, keep_frequencies
from dlclock_helpers.groups import discrete_log, powers, primitive_root, to_log_order
from dlclock_helpers.metrics import effective_rank, key_frequencies
from dlclock_helpers.runs import series_run

p, seed = settings.prime(), None  # change either, and our QUICK recipe trains a model for you

plots.use_style()
run = series_run(p, seed)
q, g = p - 1, primitive_root(p)
run

# %% [markdown]
# ## The SVD, on a planted circle
#
# The **SVD** writes a table as U·diag(s)·Vᵀ. Each column of U is a **component**: a pattern down
# the rows. Its **singular value** s says how much of the table it makes up.
#
# Put six points on a circle, and tilt the circle into 128 dimensions. The SVD should find two equal
# singular values, one for the cosine and one for the sine, and nothing else.

# %%
rng = np.random.default_rng(0)
angles = 2 * np.pi * np.arange(6) / 6
plane, _ = np.linalg.qr(rng.normal(size=(128, 2)))
tilted = np.stack([np.cos(angles), np.sin(angles)], axis=1) @ plane.T
np.linalg.svd(tilted, compute_uv=False).round(3)

# %% [markdown]
# ## The embedding's singular values
#
# So we expect two large singular values for each key frequency that makes a circle. A key can also
# be a lone wave, which takes one: k = q/2 has no sine, and a weak key at twice another may have
# only one phase. The control is a random matrix of the same shape and norm.

# %%
table = as_array(run.model.W_E[1:p])  # residues 1..p−1: zero is not in the task
U, s, _ = np.linalg.svd(table, full_matrices=False)

in_log_order = to_log_order(table, p, first_residue=1)
keys, circular = key_frequencies(frequency_norms(in_log_order)), []
for k in keys:
    axes = np.linalg.svd(keep_frequencies(in_log_order, [k], constant=False), compute_uv=False)
    print(f"k = {k} traces an ellipse with axes {axes[0]:.1f} and {axes[1]:.1f}.")
    if axes[1] > axes[0] / 2:
        circular.append(k)
rank = len(keys) + len(circular)

noise = rng.normal(size=table.shape)
noise *= np.linalg.norm(table) / np.linalg.norm(noise)
U_noise, s_noise, _ = np.linalg.svd(noise, full_matrices=False)

figure = px.scatter(
    pd.DataFrame({"trained": s, "random": s_noise}, index=range(1, len(s) + 1)),
    title=f"The key frequencies {keys} predict {rank} large singular values",
    labels={"index": "component", "value": "singular value", "variable": "table"},
    color_discrete_sequence=[plots.PALETTE[0], plots.GREY],
)
figure.add_vline(rank + 0.5, line_dash="dot")

# %% [markdown]
# ## The components, in both orders
#
# Shuffling a table's rows only shuffles its components, so the SVD cannot favour either order. We
# reorder them afterwards. Use the slider to step through them.

# %%
waves = to_log_order(U, p, first_residue=1)
energy = np.stack([frequency_norms(wave) ** 2 for wave in waves.T])  # [component, frequency]
frequency, purity = energy.argmax(1) + 1, energy.max(1)  # each component has norm 1

frames = {}
for i in range(rank):
    title = f"Component {i + 1}: {purity[i]:.0%} of it is frequency {frequency[i]}, in log order"
    figure = plots.panels(title, ["integer order", "log order"], shared_yaxes=True)
    line = {"row": 1, "mode": "lines+markers", "marker_size": 4, "showlegend": False}
    figure.add_scatter(
        x=np.arange(1, p), y=U[:, i], col=1, line_color=plots.BASIS["additive"], **line
    )
    figure.add_scatter(y=waves[:, i], col=2, line_color=plots.BASIS["multiplicative"], **line)
    figure.update_xaxes(title="a", col=1).update_xaxes(title="α = log a", col=2)
    limit = 1.1 * np.abs(U[:, :rank]).max()
    frames[i + 1] = figure.update_yaxes(range=[-limit, limit]).update_yaxes(title="value", col=1)
plots.add_frames(frames, "component ", start=int(frequency[:rank].argmin()))

# %% [markdown]
# A component may mix two frequencies. When singular values are nearly equal, any rotation of their
# components is nearly as good, and the SVD's choice among them is an accident.
#
# ## The circles
#
# We can undo that accident. Within the span of the large components, take the plane that best
# matches each circle's frequency, and plot the residues in it. Where components do not mix, this is
# just a pair of them. A plane in a random span would give a cloud. **Roundness** is 1 less the
# radii's standard deviation over their mean.


# %%
def circle(components, k):
    """The residues' coordinates, in log order, in the plane of the components nearest to k."""
    angle = 2 * np.pi * k * np.arange(q) / q
    overlap = components.T @ np.stack([np.cos(angle), np.sin(angle)], axis=1)
    left, _, right = np.linalg.svd(overlap, full_matrices=False)
    return components @ left @ right * np.sqrt(q / 2)  # a rotation, so nothing is stretched


def roundness(points):
    radius = np.linalg.norm(points, axis=1)
    return 1 - radius.std() / radius.mean()


circles = {f"k = {k}": circle(waves[:, :rank], k) for k in circular}
circles["random"] = circle(U_noise[:, :rank], circular[0])


# %%
def labels(points):
    """Residues, in log order, leaving out any whose label would cover an earlier one."""
    shown = []
    for alpha, point in enumerate(points):
        if all(np.linalg.norm(point - points[other]) > 0.14 for other in shown):
            shown.append(alpha)
    return [str(a) if alpha in shown else "" for alpha, a in enumerate(powers(p))]


frames = {}
for name, points in circles.items():
    figure = px.scatter(
        x=points[:, 0],
        y=points[:, 1],
        color=np.arange(q),
        text=labels(points),
        hover_name=powers(p),
        title=f"{name}: roundness {roundness(points):.2f}. Labels are residues; hover for the rest",
        labels={"x": "first direction", "y": "second direction", "color": "α = log a"},
        range_x=[-1.5, 1.5],
        range_y=[-1.5, 1.5],
        height=600,
    )
    figure.update_traces(textposition="top center", textfont_size=10)
    frames[name] = figure.update_yaxes(scaleanchor="x").update_xaxes(constrain="domain")
plots.add_frames(frames, "plane: ", milliseconds=1500)

# %% [markdown]
# Residue a sits at the angle ω·log a. So multiplying by g turns the whole picture by one step of ω:
# this is the **clock**. When k shares a factor with q, several residues land on one spot, and the
# other circles must tell them apart.
#
# ## Effective rank
#
# One number for "how many directions matter" is the **effective rank**. The paper reports 10.3
# and gives no definition. Its notebook computes (Σs)² / Σs², and prints 17.1. We use that
# definition, and show a second beside it, because the first is fragile.

# %%
untrained = np.linalg.svd(as_array(run.model_at(0).W_E[1:p]), compute_uv=False)
values = {"trained": s, "untrained": untrained, "random": s_noise}
ranks = pd.DataFrame(
    {
        "(Σs)² / Σs²": {name: effective_rank(x) for name, x in values.items()},
        "(Σs²)² / Σs⁴": {name: effective_rank(x**2) for name, x in values.items()},
        f"energy in the top {rank}": {n: sum(x[:rank] ** 2) / sum(x**2) for n, x in values.items()},
    }
)
ranks.round(2)

# %% [markdown]
# The first definition gives much weight to the long tail of tiny singular values, so it moves with
# the noise left in the weights. The second counts the large ones.
#
# ## Checks

# %%
assert ranks.iloc[0, 0] < ranks.iloc[1:, 0].min() / 2
assert ranks.iloc[0, 2] > 0.8 > ranks.iloc[1:, 2].max()
assert energy[:rank, np.array(keys) - 1].sum() / rank > 0.8  # the large components are the keys
assert all(roundness(circles[f"k = {k}"]) > roundness(circles["random"]) + 0.15 for k in circular)

# %% [markdown]
# ## What this does not show
#
# That the model *turns* these clocks. So far we have only looked at weights and activations; the
# next notebook follows the computation.
#
# ## Exercises
#
# 1. Where is −a on each circle, compared with a? (Hint: what is log(−1)?)
# 2. Keep only the large components of the embedding, and put the result in a copy of the model.
#    Does it still multiply?

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 1
assert discrete_log(-1, p) == q // 2  # so −a is k half-turns on: opposite a for odd k, else on it
for k in circular:
    points = circles[f"k = {k}"]
    assert np.sign((points * np.roll(points, q // 2, axis=0)).sum()) == (-1) ** k

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Solution 2
copy = run.model_at(run.epoch)
copy.W_E.data[1:p] = copy.W_E.new_tensor(U[:, :rank] @ U[:, :rank].T @ table)
assert (copy(run.test_tokens)[:, -1].argmax(-1) == run.test_labels).float().mean() > 0.9

# %% [markdown]
# Next: [05 · How does the clock multiply?](05_clock_circuit.ipynb)
