import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from dyesplit import InputError, hoyer_sparsity, rmse, spectral_angle
from dyesplit.metrics import best_pairs


def test_angles_are_degrees_and_ignore_brightness():
    assert spectral_angle([1, 0], [[5, 0], [3, 3], [0, 2], [-1, 0], [0, 0]]) == pytest.approx(
        [0, 45, 90, 180, 90]
    )
    assert spectral_angle([0, 0], [0, 0]) == 90
    assert spectral_angle([1, 0], [1, 1e-10]) == pytest.approx(np.degrees(1e-10))


def test_rmse_does_not_wrap_integers():
    assert rmse(np.uint8([0, 0]), np.uint8([30, 40])) == pytest.approx(50 / 2**0.5)


@pytest.mark.parametrize("measure", [spectral_angle, rmse])
def test_other_shapes_are_refused(measure):
    with pytest.raises(InputError):
        measure([1, 2, 3], [1])


@pytest.mark.parametrize(
    ("values", "sparsity"), [([2, 2, -2, 2], 0), ([[0, 0], [0, 7]], 1), ([3, 4, 0, 0], 0.6), ([0, 0], 1)]
)
def test_hoyer_sparsity(values, sparsity):
    assert hoyer_sparsity(values) == pytest.approx(sparsity)


@settings(max_examples=200)
@given(st.integers(0, 12), st.integers(0, 12), st.integers(0, 999), st.sampled_from([1, 8]))
def test_best_pairs_cost_what_scipys_do(rows, columns, seed, digits):
    cost = np.random.default_rng(seed).random((rows, columns)).round(digits)
    pairs = best_pairs(cost)
    assert len({row for row, _ in pairs}) == len({column for _, column in pairs}) == min(rows, columns)
    assert sum(cost[pair] for pair in pairs) == pytest.approx(cost[linear_sum_assignment(cost)].sum())
