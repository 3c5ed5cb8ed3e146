"""A small raw frame, with text and missing values, and targets of every kind for it."""

import numpy as np
import pandas as pd


def mixed_table(n_rows, seed=0, colours=("red", "green", "blue", "grey")):
    rng = np.random.default_rng(seed)
    size, gap, noise = rng.normal(size=(3, n_rows))
    colour = rng.integers(len(colours), size=n_rows)
    number = size + gap * (size > 0) + 1.5 * (colour % 2) + 0.3 * rng.normal(size=n_rows)
    X = pd.DataFrame({"size": size, "colour": np.array(colours)[colour], "gap": gap, "noise": noise})
    X = X.mask(rng.random(X.shape) < [0, 0.1, 0.1, 0])
    return X, {
        "number": number,
        "numbers": np.column_stack([number, gap]),
        "label": np.array(["low", "mid", "high"])[np.digitize(number, [0, 1.5])],
        "flags": np.column_stack([number > 1, gap > 0]).astype(int),
    }


def is_left_out(forest, n_rows):
    """(trees, rows), from the public record of the samples."""
    return np.array([np.bincount(rows, minlength=n_rows) == 0 for rows in forest.estimators_samples_])
