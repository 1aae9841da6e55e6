"""Arrays in, plotly Figure out, in one style. One-off figures use plotly.express directly."""

from .controls import add_frames, explore
from .figures import heatmaps, panels, spectrum, training_curves, watch_training
from .style import BASIS, GREY, PALETTE, SIGNED, SPLIT, use_style

__all__ = [
    "BASIS",
    "GREY",
    "PALETTE",
    "SIGNED",
    "SPLIT",
    "add_frames",
    "explore",
    "heatmaps",
    "panels",
    "spectrum",
    "training_curves",
    "use_style",
    "watch_training",
]
