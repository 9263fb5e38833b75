"""Each operator's matrix gives what the operator gives, and a weighted sum what numpy does."""

import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator

from gramc.operators import make_operator
from gramc.operators.summation import Summation, WeightedSum

RANDOM = np.random.default_rng(0)
SIZES = {"i": 3, "j": 4, "k": 5, "t": 2}


def check_matrix(operator):
    x, matrix = RANDOM.normal(size=operator.operand_shape), operator.matrix()
    assert matrix @ x.ravel() == pytest.approx(operator.forward(x).ravel())
    assert (matrix != 0).sum(axis=1).max() <= operator.row_length


@pytest.mark.parametrize("borders", ["free free", "periodic mirrored", "mirrored periodic"])
@pytest.mark.parametrize("shape", [(2, 3, 4), (1, 9, 14)])
def test_convolutions(borders, shape):
    for name, given in ("blur", {"fwhm": 3}), ("convolve", {"kernel": RANDOM.normal(size=(4, 11))}):
        check_matrix(make_operator(name, given, shape, shape, 1, ["free", *borders.split()]))


def test_other_operators():
    check_matrix(make_operator("radon", {}, (2, 5, 5), (2, 3, 7)))
    check_matrix(Summation((3, 4), (3,), 0.25))
    for rows in (3, 9):
        matrix = aslinearoperator(RANDOM.normal(size=(rows, 5)))
        check_matrix(make_operator("linear", {"A": matrix}, (2, 5), (2, rows)))


@pytest.mark.parametrize(
    "rule", ["tk,k->t", "kt,jk->tj", "ijk,kj->ij", "ijk,j->i", "j,ij->i", "jk,kj->", "ik,->i"]
)
def test_contractions(rule):
    (own, operand), result = rule.split("->")[0].split(","), rule.split("->")[1]
    axes = tuple(dict.fromkeys(own + operand))
    weights, x, y = (RANDOM.normal(size=[SIZES[a] for a in e]) for e in (own, operand, result))
    widened = weights.reshape(*weights.shape, *(1,) * (len(axes) - len(own)))
    operator = WeightedSum(widened, axes, tuple(operand), tuple(result), SIZES)
    wanted = np.einsum(rule, weights, x)
    assert operator.forward([x, 2 * x]) == pytest.approx(np.array([wanted, 2 * wanted]))
    assert (operator.adjoint(y) * x).sum() == pytest.approx((wanted * y).sum())
    check_matrix(operator)
