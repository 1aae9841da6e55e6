"""Taking apart a model of a^b mod 41 = g^(α·b mod 40), where Z₄₀ splits as Z₈ × Z₅.

Every array here has one row for each of the 1,600 pairs, in the order of `ALPHA` and `B`.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from .config import POWER
from .fourier import Array, frequency_norms
from .groups import discrete_log, powers
from .interventions import Edit, edited_logits, filter_rows, set_embedding
from .model import activations
from .record import Run

SMALL = replace(POWER, train_fraction=0.8, epochs=300)  # less than half of POWER's work
P, Q = 41, 40
ALPHA, B = np.indices((Q, Q)).reshape(2, -1)  # α = log a, and b mod 40: the token 40 is B = 0
GAMMA = ALPHA * B % Q
TOKENS = torch.tensor(np.stack([powers(P)[ALPHA], np.where(B, B, Q), np.full(Q * Q, P)], axis=1))
SPLIT_FREQUENCIES = [5, 10, 15, 20, 8, 16]  # the waves that depend on x mod 8 or x mod 5 alone
UNITS = {5: [1, 2, 4, 3], 8: [1, 3, 5, 7]}  # mod 5 they are in log order: the powers of 2
SIGNS = np.array([[1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]])  # the characters of UNITS[8]


def rows_of(tokens: Any) -> Any:
    """The row of each of these [n, 3] tokens."""
    a, b, _ = np.array(tokens.tolist()).T
    return discrete_log(a, P) * Q + b % Q


def held_out(run: Run) -> Any:
    """A mask of the rows that the run never trained on."""
    if (run.config.task, run.config.p) != ("power", P):
        raise ValueError(f"This analysis is for the task 'power' at p = {P}. Got: {run}")
    return np.isin(np.arange(Q * Q), rows_of(run.test_tokens))


def read(model: Any, hook: str, position: int) -> Array:
    """A hook's values at one position: 0 is a's, 1 is b's and 2 is "="."""
    return activations(model, hook, TOKENS, position).astype(np.float64)


def write(hook: str, position: int, values: Array) -> Edit:
    """Replace what `read` would return by these values."""

    def change(value: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        value[:, position] = torch.tensor(values[rows_of(tokens)]).to(value)
        return value

    return Edit(hook, change)


def answers(model: Any, *edits: Edit) -> Any:
    """γ, the logarithm of the model's best non-zero answer, with the edits in place."""
    return edited_logits(model, TOKENS, *edits).numpy()[:, powers(P)].argmax(1)


def part(x: Array, m: int, *numbers: Any) -> Array:
    """The part of x that depends only on these numbers mod m: class means, less the grand mean."""
    classes = np.ravel_multi_index([n % m for n in numbers], (m,) * len(numbers))
    return pd.DataFrame(x - x.mean(0)).groupby(classes).transform("mean").to_numpy()


def probe(x: Array, labels: Any, test: Any) -> float:
    """Accuracy on the rows `test` of a least-squares linear classifier fitted on the others."""
    x, one_hot = np.column_stack([x, np.ones(len(x))]), np.eye(labels.max() + 1)[labels]
    weights = np.linalg.lstsq(x[~test], one_hot[~test], rcond=1e-6)[0]
    return float(((x[test] @ weights).argmax(1) == labels[test]).mean())


def subspace(x: Array, target: Array) -> tuple[Array, int]:
    """The matrix that best extracts the part `target` from x, and its rank.

    It writes only to the fewest directions that hold 99% of the target's variance.
    """
    variances, directions = np.linalg.eigh(target.T @ target)
    kept = directions[:, variances.cumsum() > 0.01 * variances.sum()]
    return np.linalg.lstsq(x - x.mean(0), target @ kept, rcond=1e-5)[0] @ kept.T, kept.shape[1]


def crt(mod_8: Any, mod_5: Any) -> Any:
    """The number mod 40 that agrees with the first mod 8, and with the second mod 5."""
    return (25 * mod_8 + 16 * mod_5) % Q


def patching_table(run: Run, seed: int = 0) -> pd.DataFrame:
    """How often moving one part from a donor pair gives the answer that the theorem predicts.

    Both pairs are held out, and a case counts only if the prediction is neither one's own answer.
    "without mod 10" first removes what depends on parity and the residue mod 5 jointly.
    """
    rng, test, last = np.random.default_rng(seed), held_out(run), run.config.n_layers - 1
    donor = rng.choice(np.flatnonzero(test), Q * Q)
    sites = {
        "a's embedding": ("hook_embed", 0, [ALPHA]),
        "b's embedding": ("hook_embed", 1, [B]),
        "last MLP's input": (f"blocks.{last}.hook_resid_mid", 2, [ALPHA, B]),
        "last MLP's neurons": (f"blocks.{last}.mlp.hook_post", 2, [ALPHA, B]),
    }
    rows = {}
    for site, (hook, position, numbers) in sites.items():
        x = read(run.model, hook, position)
        mixed = part(x, 10, *numbers) - part(x, 5, *numbers) - part(x, 2, *numbers)
        moved = (ALPHA if position == 1 else ALPHA[donor]) * (B if position == 0 else B[donor])
        for m, predicted in {5: crt(GAMMA, moved), 8: crt(moved, GAMMA)}.items():
            matrix, rank = subspace(x, part(x, m, *numbers))
            random = np.linalg.qr(rng.normal(size=(x.shape[1], rank)))[0]
            change = (x[donor] - x) @ matrix
            patches = {
                "patched": x + change,
                "without mod 10": x - mixed + change,
                "random subspace": x + (x[donor] - x) @ random @ random.T,
            }
            cases = test & (predicted != GAMMA) & (predicted != GAMMA[donor])
            rows[site, m] = {"dimensions": rank, "cases": cases.sum()} | {
                name: (answers(run.model, write(hook, position, new)) == predicted)[cases].mean()
                for name, new in patches.items()
            }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["site", "mod"])


def role_accuracy(run: Run, basis_of_a: str, basis_of_b: str) -> float:
    """Held-out accuracy when each position's embedding keeps only the split waves of one basis."""
    orders = {"multiplicative": powers(P), "additive": np.arange(1, P)}
    edits = [
        set_embedding(filter_rows(run.model.W_E, orders[basis], SPLIT_FREQUENCIES, keep=True), [i])
        for i, basis in enumerate([basis_of_a, basis_of_b])
    ]
    return float((answers(run.model, *edits) == GAMMA)[held_out(run)].mean())


def points(model: Any, m: int, position: int) -> Array:
    """[m, d_model]: the mean embedding of each α mod m (position 0) or each b mod m (1)."""
    x, residues = read(model, "hook_embed", position), (ALPHA, B)[position] % m
    return np.stack([x[residues == r].mean(0) for r in range(m)]) - x.mean(0)


def move_units(model: Any, m: int, for_a: Array, for_b: Array) -> Any:
    """`answers`, after a 4 × 4 matrix has remixed the `points` of `UNITS[m]`, for a and for b."""
    edits = []
    for position, (matrix, number) in enumerate([(for_a, ALPHA), (for_b, B)]):
        units, shift = points(model, m, position)[UNITS[m]], np.zeros((m, model.cfg.d_model))
        shift[UNITS[m]] = matrix @ units - units
        x = read(model, "hook_embed", position)
        edits.append(write("hook_embed", position, x + shift[number % m]))
    return answers(model, *edits)


def multipliers(run: Run, m: int, for_a: Array, for_b: Array) -> pd.Series:
    """How often `move_units` multiplies γ mod m by each unit, over held-out pairs of units."""
    gamma = move_units(run.model, m, for_a, for_b)
    cases = held_out(run) & np.isin(GAMMA % m, UNITS[m])
    return pd.Series({u: (gamma % m == GAMMA * u % m)[cases].mean() for u in UNITS[m]})


def turn(degrees: float, cycle: Any = (0, 1, 2, 3)) -> Array:
    """The matrix that flattens four points to a square, cornered in this order, and turns it."""
    angles = np.pi / 2 * np.argsort(cycle)
    return 1 / 4 + np.cos(angles[:, None] - angles + np.radians(degrees)) / 2


def flip(signs: Any) -> Array:
    """The matrix that reverses four points along one pattern of signs."""
    return np.eye(4) - np.outer(signs, signs) / 2


def sign_shares(model: Any, m: int) -> Array:
    """How the spread of a's four unit `points` divides among the three patterns in `SIGNS`."""
    sizes = ((SIGNS @ points(model, m, 0)[UNITS[m]]) ** 2).sum(1)
    return sizes / sizes.sum()


def measure_power(run: Run) -> dict[str, float]:
    """Notebook 09's main measurements, as one row of a sweep. Patching rates are the lowest."""
    model, test, still = run.model, held_out(run), np.eye(4)
    energy = frequency_norms(read(model, "logits", 2)[:, powers(P)].T) ** 2
    share = pd.Series(energy / energy.sum(), range(1, Q // 2 + 1))
    patching = patching_table(run)
    signs, wrong = sign_shares(model, 8), (0, 1, 3, 2)
    erased = {m: move_units(model, m, *[np.full((4, 4), 1 / 4)] * 2) for m in UNITS}
    last = f"blocks.{run.config.n_layers - 1}"
    hook, before = f"{last}.hook_mlp_out", read(model, f"{last}.hook_resid_mid", 2)
    x = read(model, hook, 2)
    additive = write(hook, 2, x.mean(0) + part(x, Q, ALPHA) + part(x, Q, B))
    return {
        "split_share": share[SPLIT_FREQUENCIES].sum(),
        "mod_10_share": share[[4, 12]].sum(),
        "roles": role_accuracy(run, "multiplicative", "additive"),
        "roles_swapped": role_accuracy(run, "additive", "multiplicative"),
        "early_mod_8": probe(before, GAMMA % 8, test),
        "early_mod_5": probe(before, GAMMA % 5, test),
        "last_mlp_additive": (answers(model, additive) == GAMMA)[test].mean(),
        "patched": patching["patched"].min(),
        "patched_without_mod_10": patching["without mod 10"].min(),
        "patched_at_random": patching["random subspace"].max(),
        "off_square_share": sign_shares(model, 5)[0],
        "opposite_turns": multipliers(run, 5, turn(45), turn(-45))[1],
        "equal_turns": multipliers(run, 5, turn(45), turn(45))[2],
        "wrong_square": multipliers(run, 5, turn(45, wrong), turn(-45, wrong))[1],
        "weakest_sign_share": signs.min(),
        "weakest_sign_flipped": multipliers(run, 8, flip(SIGNS[signs.argmin()]), still)[1],
        "gcd_without_units": min(
            (np.gcd(gamma, m) == np.gcd(GAMMA, m))[test].mean() for m, gamma in erased.items()
        ),
    }
