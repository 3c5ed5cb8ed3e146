"""Builds an ONNX graph from NumPy arrays and operator names. No other module imports the onnx package."""

import json
from collections.abc import Callable, Iterable
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from onnx import ModelProto

# The oldest versions that have TreeEnsemble, so that as many runtimes as possible can read the model.
IR_VERSION, OPERATOR_SETS, ML_DOMAIN = 10, {"": 21, "ai.onnx.ml": 5}, "ai.onnx.ml"
MAX_BYTES = 2**31 - 1  # Protocol Buffers cannot write a larger message.
ROWS = "rows"


class Graph:
    """A graph under construction. A tensor is known by its name, and anything else that is passed is a constant."""

    def __init__(self, taken_names: Iterable[str]) -> None:
        try:
            import onnx
        except ImportError as error:
            raise ImportError("to_onnx needs onnx: install it, or the `onnx` extra, fastforest-numba[onnx].") from error

        self._onnx, self._taken_names, self._numbers, self._n_bytes = onnx, set(taken_names), count(), 0
        self._model = onnx.ModelProto(ir_version=IR_VERSION, producer_name="fastforest")
        self._nodes = self._model.graph.node  # While a loop's body is built, these are its nodes.

    def add_input(self, name: str, dtype: Any, *shape: int, description: str) -> str:
        self._model.graph.input.append(self._describe(name, dtype, [ROWS, *shape], description))
        return name

    def add_output(self, name: str, tensor: str, dtype: Any, *shape: int) -> None:
        name = self._free_name(name)
        self._nodes.add(op_type="Identity", input=[tensor], output=[name])
        self._model.graph.output.append(self._describe(name, dtype, [ROWS, *shape]))

    def add(self, operator: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """Add a node, and return its output. An array of int64 is a list attribute, and any other array a tensor."""
        output = self._new_name()
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        node = self._nodes.add(op_type=operator, domain=domain, input=names, output=[output])
        for name, value in attributes.items():
            if isinstance(value, np.ndarray) and value.dtype == np.int64:
                attribute = node.attribute.add(name=name, type=self._onnx.AttributeProto.INTS)
                attribute.ints.extend(value.tolist())
                self._count_bytes(attribute.ByteSize())
            else:
                value = self._tensor(value) if isinstance(value, np.ndarray) else value
                node.attribute.append(self._onnx.helper.make_attribute(name, value))
        return output

    def constant(self, value: Any) -> str:
        name = self._new_name()
        self._model.graph.initializer.append(self._tensor(np.asarray(value), name))
        return name

    def cast(self, tensor: str, dtype: Any) -> str:
        return self.add("Cast", tensor, to=self._element_type(dtype))

    def refuse_where(self, is_bad: str, numbers: str, problem: str) -> str:
        """The numbers, or a failed run if any is bad. ONNX has no assertion, but an index out of range is an error."""
        zeros = self.add("Gather", [0.0], self.cast(is_bad, np.int32))
        self._nodes[-1].name = f"{problem} ({zeros})"  # The runtime's message quotes this name.
        return self.add("Add", numbers, zeros)

    def require_newer_runtime(self) -> None:
        """Declare the next version of the file format, which ONNX Runtime reads from 1.23 on."""
        self._model.ir_version = IR_VERSION + 1

    def add_metadata(self, key: str, value: Any) -> None:
        self._model.metadata_props.add(key=key, value=json.dumps(value, ensure_ascii=False))

    def repeat_for_rows(self, row: Any, matrix: str) -> str:
        """A tensor that has a copy of the 1-D constant for each row of the matrix."""
        return self.add("Expand", row, self.add("Concat", self.add("Shape", matrix, end=1), [1], axis=0))

    def loop(self, n_times: int, start: str, dtype: Any, step: Callable[[str], str]) -> str:
        """Apply `step` to a 2-D tensor again and again. The nodes that `step` adds become the loop's body."""
        turn, goes_on, state = (self._new_name() for _ in range(3))
        body, outer_nodes = self._onnx.GraphProto(name="step"), self._nodes
        self._nodes = body.node
        still_goes_on, new_state = self.add("Identity", goes_on), step(state)
        self._nodes = outer_nodes
        body.input.append(self._describe(turn, np.int64, []))
        for values, flag, tensor in ((body.input, goes_on, state), (body.output, still_goes_on, new_state)):
            values.extend([self._describe(flag, bool, []), self._describe(tensor, dtype, [None, None])])
        return self.add("Loop", n_times, True, start, body=body)

    def to_model(self, name: str) -> "ModelProto":
        self._model.graph.name = name
        for domain, version in OPERATOR_SETS.items():
            self._model.opset_import.add(domain=domain, version=version)
        return self._model

    def _new_name(self) -> str:
        return self._free_name(f"t{next(self._numbers)}")

    def _free_name(self, name: str) -> str:
        """Inputs have the columns' names, so every other name must keep out of their way."""
        while name in self._taken_names:
            name += "_"
        return name

    def _element_type(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _describe(self, name: str, dtype: Any, shape: list, description: str = "") -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self._element_type(dtype), shape, description)

    def _tensor(self, array: np.ndarray, name: str = "") -> Any:
        self._count_bytes(array.nbytes + (sum(len(text.encode()) for text in array) if array.dtype == object else 0))
        return self._onnx.numpy_helper.from_array(array, name)

    def _count_bytes(self, n_bytes: int) -> None:
        self._n_bytes += n_bytes + 200  # The margin is for the names and the nodes around the data.
        if self._n_bytes > MAX_BYTES:
            raise ValueError(
                f"This model would pass ONNX's limit of {MAX_BYTES:,} bytes. Use fewer trees, or smaller ones by "
                "max_depth or min_samples_leaf."
            )
