"""Pictures of the clock algorithm. `order` lists the residues by their position on the clock."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from ..circuit import hands
from .controls import add_frames, add_slider
from .figures import heatmaps, panels
from .style import GREY, PALETTE, TEMPLATE


def wave_products(frequencies: Sequence[int], n: int, corner: int = 40) -> go.Figure:
    """Two checkerboards adding up to stripes, at each frequency, and the stripes' running mean."""
    frames, stripes = {}, []
    for k in frequencies:
        hand = hands(np.arange(min(n, corner)), [k], n)
        cosines, sines = hand.real * hand.real.T, -hand.imag * hand.imag.T
        stripes.append(cosines + sines)
        grids = {"cos ωα·cos ωβ": cosines, "−sin ωα·sin ωβ": sines, "sum: cos ω(α+β)": stripes[-1]}
        grids["mean over k so far"] = np.mean(stripes, axis=0)
        title = f"Checkerboards add up to stripes: k = {k}"
        frames[k] = heatmaps(grids, title, axes=[("α", "β")], colour="value")
    return add_frames(frames, "k = ", milliseconds=1200)


def clock_hands(alpha: int, beta: int, k: int, order: Any) -> go.Figure:
    """Hands at ωα, ωβ and their sum, and one for the candidate answer, which a slider sweeps."""
    n = len(order)
    tips, total = hands(np.arange(n), [k], n)[:, 0], (alpha + beta) % n

    def hand(position: int, length: float = 1) -> dict:
        tip = (length * tips[position]).round(3)
        return {"type": "scatter", "x": [0, tip.real], "y": [0, tip.imag]}

    def title(gamma: int) -> dict:
        score = (tips[total] / tips[gamma]).real
        return {"text": f"k = {k}: candidate c = {order[gamma]} scores cos ω(α+β−γ) = {score:.2f}"}

    face = {"mode": "markers", "marker": {"color": GREY, "size": 4}, "showlegend": False}
    figure = go.Figure(
        [
            hand(0, 1.1) | {"name": "candidate c", "line": {"color": PALETTE[4], "dash": "dot"}},
            hand(alpha, 0.6) | {"name": f"a = {order[alpha]}, at ωα", "line_color": PALETTE[0]},
            hand(beta, 0.8) | {"name": f"b = {order[beta]}, at ωβ", "line_color": PALETTE[1]},
            hand(total) | {"name": f"answer {order[total]}, at ω(α+β)", "line_color": PALETTE[2]},
            face | {"x": tips.real, "y": tips.imag, "name": ""},
        ],
        {"template": TEMPLATE, "title": title(0), "height": 460, **_plane("cosine", "sine", 1.2)},
    )
    frames = {
        order[gamma]: {"data": [hand(gamma, 1.1)], "layout": {"title": title(gamma)}}
        for gamma in range(n)
    }
    return add_slider(figure, frames, "c = ", 0, 250)


def logit_bars(logits: Any, total: int, frequencies: Sequence[int], order: Any) -> go.Figure:
    """One input's logits in clock order, cosines round `total` fitted to them, and the softmax."""
    n, centred = len(order), logits - logits.mean()
    cosines = hands(total - np.arange(n), frequencies, n).real
    fitted = cosines @ np.linalg.lstsq(cosines, centred)[0]
    probability = np.exp(logits - np.logaddexp.reduce(logits))
    title = f"The answer is {order[total]}; the model gives it {probability[total]:.1%}"
    figure = panels(title, ["", ""], rows=2, shared_xaxes=True, row_heights=[0.7, 0.3])
    colours = np.where(np.arange(n) == total, PALETTE[2], GREY)
    bars = {"marker_color": colours, "hovertext": [f"c = {c}" for c in order], "showlegend": False}
    figure.add_bar(y=centred, name="logit", **bars)
    figure.add_scatter(
        y=fitted, name="fitted cosines", mode="lines", line={"color": PALETTE[0], "width": 1}
    )
    figure.add_bar(y=probability, name="softmax", row=2, col=1, **bars)
    return figure.update_layout(
        yaxis_title="logit, less the mean",
        yaxis2={"title": "softmax", "range": [0, 1]},
        xaxis2_title="γ, the candidate's position on the clock",
    )


def interference(amplitudes: dict[int, float], miss: int, n: int) -> go.Figure:
    """The score of each miss α+β−γ, and chains of phasors that each reach a candidate's score."""
    phasors = hands(np.arange(n), amplitudes, n) * list(amplitudes.values())
    scores = phasors.real.sum(1)
    rival = 1 + int(scores[1:].argmax())
    title = f"The right answer leads the best wrong one by {scores[0] - scores[rival]:.1f} logits"
    names = ["Every candidate's score", "One phasor for each k, tip to tail"]
    figure = panels(title, names, column_widths=[0.55, 0.45])
    colours = np.full(n, GREY)
    chains = [
        (0, "right answer"),
        (rival, f"best wrong: misses by {rival}"),
        (miss % n, "your choice"),
    ]
    for (d, name), colour in zip(chains, [PALETTE[2], PALETTE[0], PALETTE[1]], strict=True):
        chain, colours[d] = np.cumsum([0, *phasors[d]]), colour
        figure.add_scatter(x=chain.real, y=chain.imag, name=name, line_color=colour, row=1, col=2)
    figure.add_bar(y=scores, marker_color=colours, showlegend=False, name="score", row=1, col=1)
    plane = _plane("cosine part: the score", "sine part", 1.05 * np.abs(phasors[0]).sum() or 1)
    return figure.update_layout(
        xaxis_title="miss, α+β−γ",
        yaxis_title="logit",
        xaxis2=plane["xaxis"],
        yaxis2=plane["yaxis"] | {"scaleanchor": "x2"},
        legend={"orientation": "h", "y": -0.22},
    )


def _plane(x: str, y: str, reach: float) -> dict[str, dict]:
    axis = {"range": [-reach, reach], "constrain": "domain"}
    return {"xaxis": axis | {"title": x}, "yaxis": axis | {"title": y, "scaleanchor": "x"}}
