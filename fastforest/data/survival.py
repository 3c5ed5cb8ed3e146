"""The task of right-censored times. Its targets have two columns: the time, and 1 for an event or 0 for censoring."""

from typing import Any

import numpy as np

from fastforest.data.concordance import concordance
from fastforest.data.frames.cells import BOOLEAN, DATETIME, DURATION, KIND_WORDS, MISSING, NUMBER
from fastforest.data.frames.series import as_array, read_series
from fastforest.data.frames.tables import as_frame, frame_series
from fastforest.data.targets import Targets, read_number_column
from fastforest.data.tasks import Classes, Task
from fastforest.data.weights import scoring_weights

DAYS = "days"  # the unit of times that were given as durations
_MICROSECONDS_PER_DAY = 86_400e6
_FORMS = 'a frame with the columns "event" and "time", or a structured array with the event first and the time second'


def read_times(column: Any, subject: str) -> tuple[np.ndarray, str | None]:
    """Times as floats, and their unit if they were durations. `subject` names them in errors."""
    read = read_series(column, subject)
    if read.kind == DATETIME:
        raise ValueError(f"{subject} holds dates, but must hold the time since each row's start: subtract that date.")
    if read.kind not in (NUMBER, BOOLEAN, DURATION, MISSING) or read.levels is not None:
        words = "categories" if read.kind in (NUMBER, BOOLEAN, DURATION) else KIND_WORDS[read.kind]
        raise ValueError(f"{subject} must hold numbers or durations, not {words}.")
    times = read.to_floats().astype(np.float64) / (_MICROSECONDS_PER_DAY if read.kind == DURATION else 1)
    for is_wrong, problem in [
        (np.isnan(times), "is missing"),
        (times < 0, "is negative"),
        (np.isinf(times), "is infinite"),
    ]:
        if is_wrong.any():
            raise ValueError(f"{subject} {problem} in row {is_wrong.argmax()}. Times must be finite, and 0 or more.")
    return times + 0.0, DAYS if read.kind == DURATION else None  # The addition turns -0.0 into 0.0.


def read_outcomes(event: Any, time: Any) -> Targets:
    """The targets of these two columns."""
    if read_series(event, "event").kind == DURATION:
        raise ValueError("event holds durations: event and time seem to be swapped. The event comes first.")
    rule = "must be two-valued: True or 1 where the event was seen, and False or 0 where the row was censored"
    events = read_number_column(event, "event", rule)
    times, unit = read_times(time, "time")
    if len(events) != len(times):
        raise ValueError(f"event has {len(events)} rows, but time has {len(times)}.")
    if not (is_valid := np.isin(events, (0, 1))).all():
        if np.isin(times, (0, 1)).all():
            raise ValueError("event is not two-valued, but time is: the two seem to be swapped. The event comes first.")
        raise ValueError(f"event {rule}. But row {is_valid.argmin()} has {events[is_valid.argmin()]:g}.")
    return Targets(np.column_stack([times, events]), None, unit)


def _event_and_time(y: Any, owner: str) -> list[Any]:
    if y is None:
        raise ValueError(f"This {owner or 'estimator'} requires y to be passed, but the target y is None.")
    if (frame := as_frame(y)) is not None:
        names = list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)
        if not {"event", "time"} <= set(names):
            raise ValueError(f"y must be {_FORMS}, but its columns are {names[:10]}.")
        return [frame_series(frame, names.index(name)) for name in ("event", "time")]
    array = as_array(y, "y")
    if len(fields := array.dtype.names or ()) == 2 and array.ndim == 1:
        return [array[name] for name in (("event", "time") if set(fields) == {"event", "time"} else fields)]
    if not fields and array.ndim == 2 and array.shape[1] == 2:
        return list(array.T)
    found = f"the fields {fields}" if fields else f"the shape {array.shape}"
    raise ValueError(f"y must be {_FORMS}, but it has {found}.")


def concordance_index(y: Any, risk: np.ndarray, sample_weight: Any = None) -> float:
    """Harrell's C of some risks, against a y in any form that a fit takes; NaN if no two rows can be compared."""
    return concordance(SURVIVAL.read(y, len(risk)).values, risk, scoring_weights(sample_weight, len(risk)))


def check_concordance(score: float) -> float:
    if np.isnan(score):
        raise ValueError("The concordance index needs an event that another row has outlived, and there is none.")
    return score


class Survival(Task):
    """A row's target is its time and whether that ended in the event. A leaf holds a risk."""

    default_criterion, takes_named_scorers = "squared_error", False
    metric, metric_name = staticmethod(concordance_index), "concordance index"

    def read(self, y: Any, n_rows: int, owner: str = "") -> Targets:
        targets = read_outcomes(*_event_and_time(y, owner))
        if len(targets.values) != n_rows:
            raise ValueError(
                f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows and y has "
                f"{len(targets.values)}."
            )
        return targets

    def read_like(self, y: Any, n_rows: int, classes: Classes, n_outputs: int) -> np.ndarray:
        return self.read(y, n_rows).values

    def count_outputs(self, values: np.ndarray) -> int:
        return 1

    def for_metrics(self, values: np.ndarray) -> np.ndarray:
        """scikit-survival's structured array."""
        outcomes = np.empty((len(values), 1), [("event", bool), ("time", float)])
        outcomes["time"], outcomes["event"] = values[:, :1], values[:, 1:]
        return outcomes

    def as_numbers(self, values: np.ndarray) -> np.ndarray:
        """The martingale residuals: each row's event, less the cumulative hazard of all rows at its time."""
        codes, events = np.unique(values[:, 0], return_inverse=True)[1], values[:, 1]
        at_risk = np.bincount(codes)[::-1].cumsum()[::-1]
        return (events - (np.bincount(codes, events) / at_risk).cumsum()[codes])[:, None]

    def score(self, y: Any, predicted: np.ndarray, sample_weight: Any = None) -> float:
        return check_concordance(concordance_index(y, predicted, sample_weight))


SURVIVAL = Survival()
