import numpy as np
import pytest
import sympy
import torch
from hypothesis import given
from hypothesis import strategies as st

from dlclock_helpers import groups

primes = st.sampled_from(list(sympy.primerange(2, 600)))


@given(primes)
def test_roots_agree_with_sympy(p):
    assert groups.primitive_root(p) == sympy.primitive_root(p)
    assert groups.primitive_roots(p) == [g for g in range(1, p) if sympy.n_order(g, p) == p - 1]


@given(primes, st.data())
def test_logs_turn_products_into_sums_for_any_root(p, data):
    g = data.draw(st.sampled_from(groups.primitive_roots(p)))
    a, b = (data.draw(st.integers(1, p - 1)) for _ in range(2))
    alpha, beta, gamma = groups.discrete_log([a, b, a * b], p, g).tolist()
    assert pow(g, alpha, p) == a and (alpha + beta) % (p - 1) == gamma


@given(st.integers(2, 5000))
def test_factors_agree_with_sympy(n):
    assert groups.prime_factors(n) == sympy.factorint(n)
    assert groups.is_prime(n) == sympy.isprime(n)


def test_the_largest_modulus_does_not_overflow():
    p = groups.MAX_MODULUS
    assert pow(groups.primitive_root(p), groups.discrete_log(987_654, p), p) == 987_654


def test_log_order_keeps_a_tensor_and_its_gradient():
    table = torch.arange(7.0, requires_grad=True)
    ordered = groups.to_log_order(table, 7)
    ordered.sum().backward()
    assert ordered.tolist() == [1, 3, 2, 6, 4, 5] and table.grad.tolist() == [0] + [1] * 6


def test_the_multiplication_table_is_stripes_in_log_order():
    ordered = groups.to_log_order(np.outer(range(13), range(13)) % 13, 13, 6, axes=(0, 1))
    assert ordered.tolist() == [[pow(6, a + b, 13) for b in range(12)] for a in range(12)]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: groups.primitive_root(91), "not prime"),
        (lambda: groups.primitive_root(1), "2 or more"),
        (lambda: groups.primitive_root(7.0), "integer"),
        (lambda: groups.primitive_root(2**61 - 1), "too large"),
        (lambda: groups.powers(113, 2), "not a primitive root"),
        (lambda: groups.powers(113, 0), "not a primitive root"),
        (lambda: groups.discrete_log(113, 113), "no discrete logarithm"),
        (lambda: groups.discrete_log(1.5, 113), "integers"),
        (lambda: groups.to_log_order(np.zeros((114, 128)), 113), r"table\[:113\]"),
        (lambda: groups.to_log_order(np.zeros((128, 113)), 113), "transpose"),
        (lambda: groups.to_log_order(np.zeros((112, 128)), 113), "first_residue=1"),
        (lambda: groups.to_log_order(np.zeros(7), 7, axes=(0, 1)), "axes"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
