"""Build the HookedTransformer, and read its activations through hooks."""

import warnings
from collections.abc import Mapping

import torch
from transformer_lens import HookedTransformer, HookedTransformerConfig

from .config import Config
from .fourier import Array, as_array
from .tasks import all_pairs

BATCH = 2048  # pairs per pass through the HookedTransformer, which bounds its memory
NEURONS = "blocks.0.mlp.hook_post"


def build_model(
    config: Config, weights: Mapping[str, torch.Tensor] | None = None
) -> HookedTransformer:
    """The paper's model on the CPU, with biases frozen: untrained, or holding the given weights.

    The initial weights are those of `HookedTransformerConfig(seed=config.seed)`, which would also
    reseed torch, NumPy and `random` for the caller. A generator of our own avoids that.
    """
    shape = HookedTransformerConfig(
        n_layers=config.n_layers,
        n_heads=config.n_heads,
        d_head=config.d_head,
        d_model=config.d_model,
        d_mlp=config.d_mlp,
        act_fn="relu",
        normalization_type=None,
        d_vocab=config.p + 1,
        d_vocab_out=config.p,
        n_ctx=3,
        init_weights=False,
        device="cpu",
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "HookedTransformer is deprecated", DeprecationWarning)
        model = HookedTransformer(shape)
    generator = torch.Generator().manual_seed(config.seed)
    for name, parameter in model.named_parameters():
        parameter.requires_grad_("W_" in name)
        if weights is not None:
            if weights[name].shape != parameter.shape:
                raise ValueError(f"{name} has shape {weights[name].shape}, not {parameter.shape}.")
            parameter.data.copy_(weights[name])
        elif "W_" in name:
            parameter.data.normal_(std=shape.initializer_range, generator=generator)

    def blend(pattern: torch.Tensor, hook: object) -> torch.Tensor:
        visible = torch.ones_like(pattern[0, 0]).tril()
        return torch.lerp(visible / visible.sum(-1, keepdim=True), pattern, config.attention_rate)

    if config.attention_rate < 1:
        for layer in range(config.n_layers):
            model.add_perma_hook(f"blocks.{layer}.attn.hook_pattern", blend)
    return model


def activations(
    model: HookedTransformer,
    name: str = NEURONS,
    tokens: torch.Tensor | None = None,
    position: int = -1,
) -> Array:
    """One hook's values at one position ("=" by default), or with name="logits" the output.

    The shape is [p, p, ...] with index [a, b], or [n, ...] for n rows of tokens. An attention
    pattern is [..., head, source]. The rows for zero are there even if the model never saw zero.
    """
    if name != "logits" and name not in model.hook_dict:
        raise ValueError(f"No hook {name!r}. Choose 'logits' or one of {list(model.hook_dict)}.")
    p = model.cfg.d_vocab_out
    rows = all_pairs(p) if tokens is None else torch.as_tensor(tokens)
    if rows.shape[1:] != (3,) or not len(rows) or rows.min() < 0 or rows.max() > p:
        raise ValueError(f"Tokens must be [n, 3] rows of (a, b, {p}), with each in 0..{p}.")
    position_axis = 2 if name.endswith(("hook_pattern", "hook_attn_scores")) else 1
    values = torch.empty(0)
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH].to(model.W_E.device)
        with torch.no_grad():
            logits, cache = model.run_with_cache(batch, names_filter=name)
        part = (logits if name == "logits" else cache[name]).select(position_axis, position)
        if start == 0:
            values = torch.empty((len(rows), *part.shape[1:]), dtype=part.dtype)
        values[start : start + BATCH] = part
    return as_array(values.unflatten(0, (p, p)) if tokens is None else values)
