"""Where the boxes of a tree go, from left to right."""

from collections.abc import Sequence

import numpy as np


def place(parents: Sequence[int], widths: Sequence[float]) -> np.ndarray:
    """The centre of each box, such that no two of one depth overlap and a parent is midway over its children.

    Parents come before their children, and siblings from left to right. Each subtree is pushed up against its left
    siblings until their contours touch: a contour is the leftmost and the rightmost edge at each depth.
    """
    children: list[list[int]] = [[] for _ in parents]
    for box in range(1, len(parents)):
        children[parents[box]].append(box)

    centres = np.zeros(len(parents))  # Until the last loop, each is measured from the parent's centre.
    contours: dict[int, np.ndarray] = {}
    for box in reversed(range(len(parents))):
        below = np.empty((0, 2))
        for child in children[box]:
            contour = contours.pop(child)
            n_common = min(len(below), len(contour))
            if n_common:
                centres[child] = (below[:n_common, 1] - contour[:n_common, 0]).max()
                contour += centres[child]
                contour[:n_common, 0] = below[:n_common, 0]
            below = np.concatenate([contour, below[n_common:]])
        middle = centres[children[box][-1]] / 2 if children[box] else 0
        centres[children[box]] -= middle
        contours[box] = np.concatenate([[[-widths[box] / 2, widths[box] / 2]], below - middle])

    for box in range(1, len(parents)):
        centres[box] += centres[parents[box]]
    return centres
