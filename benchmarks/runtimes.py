"""Serving runtimes, which predict with fastforest's own forest after `to_sklearn`."""

from typing import Any

import numpy as np

from benchmarks.libraries import Library


class OnnxRuntime(Library):
    module, distribution = "onnxruntime", "onnxruntime"

    def convert(self, forest: Any) -> Any:
        from skl2onnx import to_onnx

        example = np.zeros((1, forest.n_features_in_), np.float32)
        graph = to_onnx(forest, example, options={"zipmap": False} if self.classify else None)
        options = self.api.SessionOptions()
        options.intra_op_num_threads = self.threads
        return self.api.InferenceSession(graph.SerializeToString(), options, providers=["CPUExecutionProvider"])

    def predict(self, model: Any, data: Any) -> Any:
        return model.run(["label" if self.classify else "variable"], {"X": data})

    def labels(self, model: Any, output: Any) -> np.ndarray:
        return output[0].ravel()

    def shares(self, model: Any, data: Any) -> np.ndarray:
        return model.run(["probabilities"], {"X": data})[0]


class Treelite(Library):
    """Its own interpreter, GTIL."""

    module, distribution = "treelite", "treelite"

    def convert(self, forest: Any) -> Any:
        self.classes = forest.classes_ if self.classify else None
        return self.api.sklearn.import_model(forest)

    def predict(self, model: Any, data: Any) -> Any:
        return self.api.gtil.predict(model, data, nthread=self.threads)

    def labels(self, model: Any, output: Any) -> np.ndarray:
        return output.ravel() if self.classes is None else self.classes[output[:, 0].argmax(axis=1)]

    def shares(self, model: Any, data: Any) -> np.ndarray:
        return self.predict(model, data)[:, 0]


RUNTIMES: dict[str, type[OnnxRuntime | Treelite]] = {"ONNX Runtime": OnnxRuntime, "treelite": Treelite}
