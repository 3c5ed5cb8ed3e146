import numpy as np
import pandas as pd
import pytest

import fastforest as ff


@pytest.mark.parametrize("seed", range(10))
def test_it_equals_a_count_of_all_pairs(seed):
    random = np.random.default_rng(seed)
    event, time, risk = random.random(60) < 0.6, random.integers(8, size=60), random.integers(2 + seed**2, size=60)
    weights = random.choice([0, 0.5, 3], 60) if seed % 2 else np.ones(60)
    outlives = (time > time[:, None]) | (time == time[:, None]) & ~event
    pairs = event[:, None] * outlives * np.outer(weights, weights)
    expected = (pairs * (np.sign(risk[:, None] - risk) + 1) / 2).sum() / pairs.sum()
    assert ff.concordance_index(event, time, risk, sample_weight=1e200 * weights) == pytest.approx(expected)
    durations = pd.Series(pd.to_timedelta(time, unit="h"))
    assert ff.concordance_index(event.tolist(), durations, risk, sample_weight=weights) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("event", "time", "risk", "message"),
    [
        ([0, 0], [1, 2], [1, 2], "needs an event"),
        ([1, 1], [2, 2], [1, 2], "needs an event"),
        ([], [], [], "needs an event"),
        ([5, 7], [1, 0], [1, 2], "swapped"),
        ([1, 0], [1, 2], [1, np.nan], "risk is missing in row 1"),
        ([1, 0], [1, 2], [1], "risk has 1 rows"),
        ([1, 0], [1], [1, 2], "time has 1"),
    ],
)
def test_bad_input_is_refused(event, time, risk, message):
    with pytest.raises(ValueError, match=message):
        ff.concordance_index(event, time, risk)
