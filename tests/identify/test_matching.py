import numpy as np
import pytest
from scipy.stats import entropy

from dyesplit import InputError, match_spectra


@pytest.mark.parametrize(
    ("distance", "expected"),
    [
        ("angle", np.degrees(np.arccos(4 / 20**0.5))),
        ("l2", np.linalg.norm(np.array([3, 1]) / 10**0.5 - 0.5**0.5)),
        ("chi-squared", (0.25**2 / 1.25 + 0.25**2 / 0.75) / 2),
        ("kullback-leibler", entropy([3, 1], [1, 1])),
    ],
)
def test_distances_ignore_brightness_and_bands_left_out(distance, expected):
    library = {"other": [0, 1, 0], "flat": [7, 7, 3], "same": [30, 10, 99]}
    (matches,) = match_spectra([3, 1, 0], library, distance)
    assert [match.name for match in matches] == ["same", "flat", "other"]
    assert [match.distance for match in matches[:2]] == pytest.approx([0, expected], abs=1e-9)
    assert np.isfinite(matches[2].distance)


@pytest.mark.parametrize(
    ("library", "distance", "cause"),
    [({"a": [1]}, "angle", "one per band"), ({}, "angle", "empty"), ({"a": [1, 2]}, "cosine", "choose from")],
)
def test_what_cannot_be_matched_is_refused(library, distance, cause):
    with pytest.raises(InputError, match=cause):
        match_spectra([[1, 2]], library, distance)
