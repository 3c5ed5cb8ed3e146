"""The leaves of a totally random tree."""

from fastforest.tree.leaves.means import Means


class PathLengths(Means):
    """A leaf holds the path length of a row that ends in it, and a split the mean of those of its training rows.

    A leaf that is there for values that the tree's sample lacked has no rows.
    """

    has_empty_leaves = True
