"""One look for the series, on Okabe and Ito's colour-blind-safe palette."""

from html import escape

import plotly.graph_objects as go
import plotly.io as pio

BASIS = {"additive": "#E69F00", "multiplicative": "#0072B2"}  # reserved for the two bases
PALETTE = ["#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000", "#F0E442"]  # for all else
SPLIT = {"train": PALETTE[0], "test": PALETTE[1]}
GREY = "#999999"  # for controls
SIGNED = "RdBu_r"  # for signed data, always centred on zero

AXIS = {
    "gridcolor": "#EEEEEE",
    "zerolinecolor": "#CCCCCC",
    "automargin": True,
    "title": {"standoff": 8, "font": {"size": 14}},
}
TEMPLATE = go.layout.Template(
    layout={
        "colorway": PALETTE,
        "colorscale": {"sequential": "Viridis", "diverging": SIGNED},
        "font": {"size": 13},
        "title": {"x": 0.01, "font": {"size": 16}},
        "margin": {"l": 70, "r": 30, "t": 80, "b": 60},
        "height": 420,
        "plot_bgcolor": "white",
        "xaxis": AXIS,
        "yaxis": AXIS,
    }
)


def plain(text: object) -> str:
    """Text that plotly shows as it is, and does not read as HTML."""
    return escape(str(text), quote=False)


def use_style() -> None:
    """Make the series' look plotly's default, for figures that a notebook draws by itself."""
    pio.templates["dlclock"] = TEMPLATE
    pio.templates.default = "dlclock"
