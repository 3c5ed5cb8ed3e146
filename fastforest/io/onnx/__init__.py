"""`to_onnx`: a fitted model as an ONNX graph.

The graph has three stages. `inputs` encodes the columns as the model does. Then `sums` adds up each group of trees: by
the TreeEnsemble operator where it can hold them (`tree_ensemble`), and else by tensor operations (`walks`). Last,
`outputs` weighs the groups, applies the link, and declares the labels, probabilities or numbers.
"""

from fastforest.io.onnx.export import to_onnx

__all__ = ["to_onnx"]
