"""What the leaves of a tree hold. A new kind of leaf is one subclass of `LeafModel`, and one line in `LEAF_MODELS`."""

from fastforest.tree.leaves.base import LeafModel
from fastforest.tree.leaves.means import Means, StoredMeans
from fastforest.tree.leaves.moments import Moments
from fastforest.tree.leaves.path_lengths import PathLengths
from fastforest.tree.leaves.probabilities import ClassProbabilities, StoredProbabilities

# The keys are the values of `CompactTree.measure`, which files and pickles keep.
LEAF_MODELS: dict[str, LeafModel] = {
    "gini": ClassProbabilities(),
    "entropy": ClassProbabilities(),
    "squared_error": Means(),
    "moments": Moments(),
    "path_length": PathLengths(),
}
_STORED_PROBABILITIES, _STORED_MEANS = StoredProbabilities(), StoredMeans()


def leaf_model_for(measure: str, is_classifier: bool) -> LeafModel:
    """The leaf model of a compact tree. A tree of arrays by node has that of the measure "stored"."""
    if measure == "stored":
        return _STORED_PROBABILITIES if is_classifier else _STORED_MEANS
    return LEAF_MODELS[measure]
