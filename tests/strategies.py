"""Hypothesis's random inputs, where several tests draw the same kind."""

from hypothesis import strategies as st

from dlclock_helpers.config import ACTIVATIONS, Config


def small_models(least_p, **more):
    """Tiny models of any shape and activation. `more` gives strategies for other settings."""
    return st.builds(
        Config,
        task=st.just("addition"),
        p=st.integers(least_p, 17),
        n_layers=st.integers(1, 3),
        n_heads=st.integers(1, 3),
        d_head=st.integers(1, 5),
        d_model=st.integers(2, 9),
        d_mlp=st.integers(1, 9),
        activation=st.sampled_from(ACTIVATIONS),
        **more,
    )
