"""Primitive roots, discrete logarithms, and putting a table's rows in log order.

This file needs only NumPy, so it can be copied alone. It only indexes: a tensor stays a tensor.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_MODULUS = 1_000_003


def prime_factors(n: int) -> dict[int, int]:
    """Each prime that divides n, with its exponent.

    >>> prime_factors(112)
    {2: 4, 7: 1}
    """
    factors: dict[int, int] = {}
    for d in range(2, math.isqrt(n) + 1):
        while n % d == 0:
            factors[d] = factors.get(d, 0) + 1
            n //= d
    return factors | {n: 1} if n > 1 else factors


def is_prime(n: int) -> bool:
    """Whether n is prime."""
    return prime_factors(n) == {n: 1}


def check_modulus(n: int, *, prime: bool = False) -> int:
    """Return n as a Python int, or raise a ValueError that says why it cannot be the modulus."""
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 2:
        raise ValueError(f"The modulus must be an integer, 2 or more; got {n!r}.")
    n = int(n)
    if n > MAX_MODULUS:
        raise ValueError(f"The modulus {n:,} is too large: the limit is {MAX_MODULUS:,}.")
    if prime and not is_prime(n):
        raise ValueError(
            f"The modulus {n} is not prime: {min(prime_factors(n))} divides it. To work with the "
            "units of a composite modulus, use to_unit_grid and the task 'unit_multiplication'."
        )
    return n


def primitive_root(p: int) -> int:
    """The smallest g whose powers reach every non-zero residue of the prime p.

    >>> primitive_root(7), primitive_root(113)
    (3, 3)
    """
    p = check_modulus(p, prime=True)
    return next(g for g in range(1, p) if _generates(g, p, p - 1))


def primitive_roots(p: int) -> list[int]:
    """Every primitive root of the prime p, in increasing order.

    >>> primitive_roots(7)
    [3, 5]
    """
    return sorted(powers(p)[np.gcd(np.arange(p - 1), p - 1) == 1].tolist())


def powers(p: int, g: int | None = None) -> NDArray[np.int64]:
    """The non-zero residues in log order: g⁰, g¹, …, g^(p−2). By default g is the smallest root.

    >>> powers(7).tolist()
    [1, 3, 2, 6, 4, 5]
    """
    p = check_modulus(p, prime=True)
    if g is None:
        g = primitive_root(p)
    if not isinstance(g, int | np.integer) or not _generates(int(g), p, p - 1):
        raise ValueError(
            f"g = {g!r} is not a primitive root of {p}: its powers do not reach every non-zero "
            f"residue. The smallest is {primitive_root(p)}."
        )
    return _cycle(int(g), p, p - 1)


def discrete_log(a: Any, p: int, g: int | None = None) -> Any:
    """The α in 0..p−2 with g^α = a (mod p), for one integer or an array of them.

    >>> discrete_log([7, 15, 105], 113).tolist()
    [8, 84, 92]
    """
    logs = np.argsort(powers(p, g))
    residues = np.asarray(a.tolist() if hasattr(a, "tolist") else a)
    if residues.dtype.kind not in "iu":
        raise ValueError(f"Only integers have a discrete logarithm; got {residues.dtype} values.")
    residues = residues % int(p)
    if (residues == 0).any():
        raise ValueError(f"0 (mod {p}) has no discrete logarithm: no power of g reaches it.")
    return logs[residues - 1] if residues.ndim else int(logs[residues - 1])


def unit_grid(n: int) -> NDArray[np.int64]:
    """The units mod n, with one axis per cyclic factor: multiplying units adds their indices.

    For a prime this is `powers(n)`. The units mod 91 are C₆ × C₁₂, and those mod 16 are C₂ × C₄.

    >>> unit_grid(91).shape
    (6, 12)
    >>> unit_grid(16).tolist()
    [[1, 5, 9, 13], [15, 11, 7, 3]]
    """
    n = check_modulus(n)
    grid = np.array(1)
    for prime, exponent in prime_factors(n).items():
        m = prime**exponent
        order = m - m // prime
        if prime == 2:  # a power of two has no single generator: it takes −1 and 5
            cycles = [(-1, min(order, 2)), (5, order // 2)]
        else:
            cycles = [(next(g for g in range(2, m) if _generates(g, m, order)), order)]
        rest = n // m
        for g, length in cycles:
            if length > 1:
                lifted = 1 + (g - 1) * rest * pow(rest, -1, m)  # g mod m, and 1 mod the rest of n
                grid = np.multiply.outer(grid, _cycle(lifted, n, length)) % n
    return np.atleast_1d(grid)


def to_log_order(
    table: Any,
    p: int,
    g: int | None = None,
    *,
    axes: int | Sequence[int] = 0,
    first_residue: int = 0,
) -> Any:
    """Reorder a table whose row r is residue r, so that row α is residue g^α. Zero is dropped.

    [p, ...] becomes [p−1, ...]. Pass `axes=(0, 1)` for an array over (a, b), and `first_residue=1`
    for a table with no row for zero.

    >>> to_log_order([0, 10, 20, 30, 40, 50, 60], 7).tolist()
    [10, 30, 20, 60, 40, 50]
    """
    return _take(table, powers(p, g), int(p), axes, first_residue)


def to_unit_grid(
    table: Any, n: int, *, axes: int | Sequence[int] = 0, first_residue: int = 0
) -> Any:
    """`to_log_order` for any modulus: [n, ...] becomes [*unit_grid(n).shape, ...].

    >>> to_unit_grid(np.zeros((91, 128)), 91).shape
    (6, 12, 128)
    """
    return _take(table, unit_grid(n), int(n), axes, first_residue)


def _generates(g: int, m: int, order: int) -> bool:
    """Whether g has the given order, that of the whole group of units mod m."""
    return math.gcd(g, m) == 1 and all(pow(g, order // f, m) != 1 for f in prime_factors(order))


def _cycle(g: int, n: int, length: int) -> NDArray[np.int64]:
    """g⁰ … g^(length−1) mod n, doubling the list at each pass."""
    cycle = np.ones(1, dtype=np.int64)
    while len(cycle) < length:
        cycle = np.concatenate([cycle, cycle * pow(g, len(cycle), n) % n])
    return cycle[:length]


def _take(
    table: Any, residues: NDArray[np.int64], n: int, axes: int | Sequence[int], first: int
) -> Any:
    """Index each of the axes by residue, after checking that it holds residues first..n−1."""
    if first not in (0, 1):
        raise ValueError(f"first_residue is the residue in row 0, so 0 or 1; got {first!r}.")
    first, labels = int(first), getattr(table, "axes", None)  # a DataFrame's index and columns
    if isinstance(table, list | tuple) and table and hasattr(table[0], "detach"):
        table = [row.tolist() for row in table]
    if not hasattr(table, "detach"):
        table = np.asanyarray(table)
    shape = tuple(table.shape)
    chosen = np.atleast_1d(axes).tolist()
    if not all(-len(shape) <= axis < len(shape) for axis in chosen):
        raise ValueError(
            f"A table of shape {shape} does not have the axes {axes}. Pass the weights themselves, "
            "such as state_dict[name] or embedding.weight."
        )
    last_first = sorted({axis % len(shape) for axis in chosen}, reverse=True)
    for axis in last_first:
        if shape[axis] != n - first:
            raise ValueError(
                f"Axis {axis} must hold the residues {first}..{n - 1}, which is {n - first} rows, "
                f"but the shape is {shape}. Slice other tokens off (table[:{n}], or "
                f"table[k:k + {n}] after k special tokens), transpose a [d_model, vocab] table "
                f"(table.T), or pass first_residue=1 if the rows are the residues 1..{n - 1}."
            )
        names = [str(label).removesuffix(".0") for label in labels[axis]] if labels else []
        in_order = [[str(r + start) for r in range(len(names))] for start in (0, first)]
        if all(name.isdecimal() for name in names) and names not in in_order:
            raise ValueError(
                f"Axis {axis} is labelled {', '.join(names[:3])}, … and not {first}..{n - 1} in "
                f"order. If the labels are the residues, select {first}..{n - 1} with table.loc; "
                "if the positions are, pass table.to_numpy()."
            )
    if chosen == [0, 1] and residues.ndim == 1:  # activations are large, so copy them only once
        return table[np.ix_(residues - first, residues - first)]
    for axis in last_first:
        table = table[(slice(None),) * axis + (residues - first,)]
    return table
