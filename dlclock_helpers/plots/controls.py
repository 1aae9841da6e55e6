"""The two ways to make a figure interactive: frames that need no kernel, and widgets that do."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets
import plotly.graph_objects as go
from IPython.display import display

from .style import plain


def add_frames(
    figures: Mapping[Any, go.Figure], prefix: str, *, start: int = 0, milliseconds: int = 500
) -> go.Figure:
    """One figure with a slider and a play button, from alike figures keyed by slider position."""
    frames = {
        key: {"data": f.data, "layout": {"title": f.layout.title}} for key, f in figures.items()
    }
    return add_slider(go.Figure(list(figures.values())[start]), frames, prefix, start, milliseconds)


def add_slider(
    figure: go.Figure, frames: Mapping[Any, dict], prefix: str, start: int, milliseconds: int
) -> go.Figure:
    """Give a figure a slider and a play button over plotly frames, which hold only what changes."""
    figure.frames = [frame | {"name": plain(key)} for key, frame in frames.items()]

    def animate(label: str, frames: Sequence[str | None] | None, duration: int) -> dict:
        timing = {"frame": {"duration": duration, "redraw": True}, "transition": {"duration": 0}}
        options = timing | {"mode": "immediate", "fromcurrent": True}
        return {"label": label, "method": "animate", "args": [frames, options]}

    below = {"y": 0, "yanchor": "top", "xanchor": "left"}
    steps = [animate(plain(key), [plain(key)], 0) for key in frames]
    buttons = [animate("Play", None, milliseconds), animate("Stop", [None], 0)]
    slider = {
        "steps": steps,
        "active": start % len(steps),
        "currentvalue": {"prefix": plain(prefix)},
    }
    return figure.update_layout(
        height=(figure.layout.height or 420) + 90,
        margin_b=150,
        sliders=[slider | below | {"x": 0.22, "len": 0.78, "pad": {"t": 55}}],
        updatemenus=[
            below
            | {"type": "buttons", "direction": "left", "buttons": buttons, "x": 0, "pad_t": 80}
        ],
    )


def live_output() -> Callable[[go.Figure | str], None]:
    """Make one output here, and return a function that replaces it with a figure or some text."""
    output = display({"text/plain": ""}, raw=True, display_id=True)

    def show(content: go.Figure | str) -> None:  # a Figure, passed as it is, would add an output
        data = {"text/plain": content} if isinstance(content, str) else content._repr_mimebundle_()
        output.update(data, raw=True)

    return show


def explore(draw: Callable[..., go.Figure], **controls: ipywidgets.Widget) -> None:
    """Show the controls above `draw(**their values)`, and redraw whenever one changes.

    The figure is an ordinary output, updated in place, and not part of a widget. So it is still
    there with no kernel, and an error in the first drawing stops the notebook.
    """

    def figure() -> go.Figure:
        return draw(**{name: control.value for name, control in controls.items()})

    def redraw(change: object) -> None:
        try:
            show(figure())
        except Exception as error:  # Jupyter would hide it, and leave the old figure standing
            show(f"{type(error).__name__}: {error}")

    display(ipywidgets.HBox(list(controls.values()), layout={"flex_flow": "row wrap"}))
    show = live_output()
    show(figure())
    for name, control in controls.items():
        control.description = control.description or name
        if control.has_trait("continuous_update"):
            control.continuous_update = False
        control.observe(redraw, "value")
