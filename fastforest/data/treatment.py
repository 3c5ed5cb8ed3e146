"""The task of treatment effects, and the `treatment` and `propensity` of its fit."""

import re
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.frames.cells import BOOLEAN, KIND_WORDS, NUMBER, TEXTS, show
from fastforest.data.frames.series import as_array, read_series
from fastforest.data.labels import read_labels
from fastforest.data.limits import MAX_TARGET, MIN_TARGET_SPAN
from fastforest.data.targets import Targets, encode_numbers, only_output, read_number_column
from fastforest.data.tasks import Classes, Task

# The first word of a label that can only mean the control arm.
_CONTROL_WORDS = {
    "control",
    "ctrl",
    "placebo",
    "sham",
    "untreated",
    "unexposed",
    "holdout",
    "none",
    "no",
    "not",
    "false",
}
_DIGITS = ["0", "1"]


class Treatment(NamedTuple):
    values: np.ndarray  # float64: 0 for the control arm and 1 for the other, or else the amounts
    arms: tuple[Any, Any] | None  # the labels of the control arm and of the other; None for amounts


def read_treatment(treatment: Any, has_weight: np.ndarray, control: Any) -> Treatment:
    """Two values are two arms, and more numbers are amounts. `control` names an arm, or is None."""
    read = read_series(treatment := _as_column(treatment), "treatment")
    if len(read.values) != len(has_weight):
        raise ValueError(f"treatment has {len(read.values)} rows, but X has {len(has_weight)}.")
    if read.count_missing():
        raise ValueError(f"treatment is missing in row {read.is_present().argmin()}: drop such rows.")
    if read.kind in (NUMBER, BOOLEAN):
        labels, codes = np.unique(read_number_column(treatment, "treatment"), return_inverse=True)
        labels = labels.astype(bool if read.kind == BOOLEAN else float)
    elif read.kind in TEXTS:
        labels, codes = read_labels(only_output(treatment, len(has_weight)))
    else:
        raise ValueError(
            f"treatment must hold numbers, booleans or the names of two arms, not {KIND_WORDS[read.kind]}."
        )
    used = np.unique(codes[has_weight])
    arms = labels[used].tolist()
    if len(arms) == 1:
        raise ValueError(f"treatment has only one value, {show(arms[0])}, so there is nothing to compare it with.")
    if len(arms) == 2:
        first = _find_control(arms, control)
        return Treatment((codes == used[1 - first]).astype(np.float64), (arms[first], arms[1 - first]))
    if read.kind != NUMBER or read.levels is not None or hasattr(treatment, "categories"):
        raise ValueError(
            f"treatment has {len(arms)} arms, among them {', '.join(map(show, arms[:3]))}, but a CausalForest compares "
            "two. Fit one forest on the rows of each arm and of the control. If they are amounts, pass plain numbers."
        )
    if control is not None:
        raise ValueError(f"control={control!r} is for a treatment of two arms, but this one has {len(arms):,} amounts.")
    if np.abs(labels).max() > MAX_TARGET**0.5 or arms[-1] - arms[0] < MIN_TARGET_SPAN**0.5:
        raise ValueError(f"treatment runs from {labels[0]:.3g} to {labels[-1]:.3g}, which is too extreme. Rescale it.")
    return Treatment(labels[codes], None)


def _as_column(values: Any) -> Any:
    """A table of one column counts as that column."""
    return as_array(values, "treatment")[:, 0] if getattr(values, "shape", ())[1:] == (1,) else values


def _find_control(arms: list[Any], control: Any) -> int:
    """The control's place among two sorted labels. The alphabet must not decide it, since it sets the effect's sign."""
    if control is not None:
        if control not in arms:
            raise ValueError(f"control={control!r} is neither of the arms, {show(arms[0])} and {show(arms[1])}.")
        return arms.index(control)
    if not any(isinstance(arm, str | bytes) for arm in arms) or arms == _DIGITS:
        return 0
    is_control = [re.split(r"[\W_]+", str(arm).strip().lower())[0] in _CONTROL_WORDS for arm in arms]
    if sum(is_control) != 1:
        raise ValueError(
            f"treatment has the arms {show(arms[0])} and {show(arms[1])}, and the sign of the effect depends on which "
            f"is the control. Say so, as in CausalForest(control={arms[0]!r}), or pass True for the treated rows."
        )
    return is_control.index(True)


def read_propensity(propensity: Any, treatment: Treatment) -> np.ndarray | None:
    """Each row's known chance of the treated arm, or its expected amount."""
    if propensity is None:
        return None
    n_rows = len(treatment.values)
    given = read_number_column(
        [propensity] * n_rows if np.ndim(propensity) == 0 else _as_column(propensity), "propensity"
    )
    if len(given) != n_rows:
        raise ValueError(f"propensity has {len(given)} rows, but X has {n_rows}.")
    if treatment.arms is not None and (is_outside := (given <= 0) | (given >= 1)).any():
        row = is_outside.argmax()
        raise ValueError(
            f"propensity must lie in (0, 1), but row {row} has {given[row]:g}. It is the chance of the treated arm, "
            "and a row that could only get one arm tells nothing about the effect."
        )
    return given


class TreatmentEffect(Task):
    """y is an outcome, but a model predicts what a treatment does to it, which no row shows."""

    default_criterion, takes_named_scorers = "squared_error", False

    def read(self, y: Any, n_rows: int, owner: str = "") -> Targets:
        targets = encode_numbers(y, n_rows, owner)
        if targets.values.shape[1] > 1:
            raise ValueError(f"A causal forest takes one outcome, but y has {targets.values.shape[1]} columns.")
        return targets

    def read_like(self, y: Any, n_rows: int, classes: Classes, n_outputs: int) -> np.ndarray:
        return self.read(y, n_rows).values

    def score(self, y: Any, predicted: np.ndarray, sample_weight: Any = None) -> float:
        raise TypeError("Effects have no score against y, since no row shows its outcome under both treatments.")


TREATMENT_EFFECT = TreatmentEffect()
