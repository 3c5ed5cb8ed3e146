"""The largest input that is accepted. Rows, columns and classes are indexed by 32-bit integers."""

import numpy as np

MAX_ROWS = 1_000_000_000
MAX_COLUMNS = 100_000_000
MAX_CLASSES = 1_000_000
MAX_LEVELS = 16_000_000  # This is below 2**24, so that float32 holds every level's code.
# Within these bounds, a weighted square of the targets neither overflows nor vanishes in float64.
MAX_TARGET, MIN_TARGET_SPAN = 1e100, 1e-100
# The same holds for the total weight times the square of the targets' span.
MAX_WEIGHTED_SQUARE, MIN_WEIGHTED_SQUARE = 1e300, 1e-300
MAX_WEIGHT_RATIO = 2.0**53  # Beyond it, adding the lighter weight to the heavier one changes nothing in float64.


def check_limit(count: int, limit: int, subject: str, things: str) -> None:
    if count > limit:
        raise ValueError(f"{subject} has {count:,} {things}, and the limit is {limit:,}.")


def check_target_scale(targets: np.ndarray) -> None:
    lowest, highest = targets.min(axis=0), targets.max(axis=0)
    if (size := max(-lowest.min(), highest.max())) > MAX_TARGET:
        raise ValueError(f"y has a value of size {size:.3g}, and the limit is {MAX_TARGET:g}. Rescale y.")
    if 0 < (span := (highest - lowest).max()) < MIN_TARGET_SPAN:
        raise ValueError(f"y spans only {span:.3g}, and the limit is {MIN_TARGET_SPAN:g}. Rescale y.")


def check_weighted_targets(total_weight: float, targets: np.ndarray) -> None:
    """Refuse regression targets whose weighted variance float64 cannot hold."""
    check_target_scale(targets)
    span = float(np.ptp(targets, axis=0).max())
    if span and not MIN_WEIGHTED_SQUARE <= float(total_weight) * span * span <= MAX_WEIGHTED_SQUARE:
        raise ValueError(
            f"sample_weight sums to {total_weight:.3g} and y spans {span:.3g}, but that sum times the square of that "
            f"span must lie between {MIN_WEIGHTED_SQUARE:g} and {MAX_WEIGHTED_SQUARE:g}. Rescale the weights."
        )


def check_weight_ratio(lightest: float, heaviest: float, subject: str) -> None:
    """Refuse weights of which some would vanish in a sum. `lightest` is the least that is not zero."""
    if heaviest / MAX_WEIGHT_RATIO > lightest:
        raise ValueError(
            f"{subject} runs from {lightest:.3g} to {heaviest:.3g}, and the limit is a ratio of 2**53. Set the "
            "lightest weights to 0, or clip them."
        )


def check_shape(shape: tuple[int, ...], owner: str = "") -> None:
    """Refuse an X that is not a table, is empty or is too large."""
    if shape[:1] == (0,):
        raise ValueError(f"X has no rows. {_empty_message('sample', shape, owner)}")
    if len(shape) > 2:
        raise ValueError(f"Found array with dim {len(shape)}, while X must have 2 dimensions: rows and columns.")
    if len(shape) < 2:
        raise ValueError(
            f"Expected 2D array, got {'1D' if shape else 'scalar'} array instead: X has shape {shape}. Reshape your "
            "data either using array.reshape(-1, 1) if your data has a single feature or array.reshape(1, -1) if it "
            "contains a single sample. With named columns, one row is a dict, or frame.iloc[[i]]."
        )
    if 0 in shape:
        raise ValueError(_empty_message("feature", shape, owner))
    check_limit(shape[0], MAX_ROWS, "X", "rows")
    check_limit(shape[1], MAX_COLUMNS, "X", "columns")


def _empty_message(thing: str, shape: tuple[int, ...], owner: str) -> str:
    """scikit-learn's checks look for these words."""
    by_owner = f" by {owner}" if owner else ""
    return f"Found array with 0 {thing}(s) (shape={shape}) while a minimum of 1 is required{by_owner}."
