"""Muon (Jordan et al. 2024): momentum, with each matrix's update made nearly orthogonal.

`torch.optim.Muon` takes only 2-D weights, and works in bfloat16, which is slow on most CPUs. This
one treats a layer's heads as one matrix, stays in float32, and does not rescale by shape.
"""

import torch

MOMENTUM = 0.95


def orthogonalise(matrix: torch.Tensor) -> torch.Tensor:
    """Keep the singular vectors, and push the singular values towards 1 by Newton–Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    x = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


@torch.no_grad()
def muon_step(
    name: str, weight: torch.Tensor, momentum: torch.Tensor, lr: float, weight_decay: float
) -> None:
    """Update one of a block's named weights, and its momentum, in place from its gradient."""
    assert weight.grad is not None
    update = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
    if name.endswith(("W_Q", "W_K", "W_V")):  # put d_model last, as it is in W_O
        weight, update = weight.mT, update.mT
    update = orthogonalise(update.flatten(0, -2)).reshape(update.shape)
    weight.mul_(1 - lr * weight_decay).sub_(update, alpha=lr)
