"""Whether the rows that a sampling leaves out can stand for all rows."""

import math

import numpy as np

_RARE_CHANCE = 0.1  # A row that a tree leaves out with a lower chance is rarely out of bag.
_MUCH = 0.05  # as a fraction of all rows, or of all weight


def hides_rows(log_chances: np.ndarray, class_codes: np.ndarray | None, sample_weight: np.ndarray | None) -> bool:
    """Whether, with these chances of being out of bag, many rows, much weight or most of a class would rarely be.

    It goes by the chances of the draw, so that neither the seed nor the number of trees changes the answer.
    """
    is_rare = log_chances < math.log(_RARE_CHANCE)
    if is_rare.mean() >= _MUCH:
        return True
    if sample_weight is not None and sample_weight[is_rare].sum() > _MUCH * sample_weight.sum():
        return True
    outputs = () if class_codes is None else class_codes.T
    return any((np.bincount(codes, is_rare) > np.bincount(codes) / 2).any() for codes in outputs)
