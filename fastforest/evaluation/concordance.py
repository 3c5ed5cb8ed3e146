"""How well risks rank right-censored times."""

from typing import Any

from fastforest.data.concordance import concordance
from fastforest.data.survival import check_concordance, read_outcomes
from fastforest.data.targets import read_number_column
from fastforest.data.weights import scoring_weights


def concordance_index(event: Any, time: Any, risk: Any, *, sample_weight: Any = None) -> float:
    """Harrell's C: of the pairs in which one row is known to have had its event first, how many give it more risk.

    A row that was censored at the time of an event has outlived it, and two events at one time are not compared. Equal
    risks count half. The work grows as n log n.

    Parameters
    ----------
    event : array-like of shape (rows,)
        True or 1 where the event was seen, and False or 0 where the row was censored.
    time : array-like of shape (rows,)
        The time until the event or the censoring, as numbers or durations.
    risk : array-like of shape (rows,)
        Higher where the event is expected sooner.
    sample_weight : array-like of shape (rows,), optional
        A pair counts by the product of its rows' weights.

    Returns
    -------
    float
        1 for a perfect order, and 0.5 for chance. If no pair can be compared, it raises a ValueError.

    Examples
    --------
    >>> from fastforest import concordance_index
    >>> concordance_index([True, True, False, True], [1, 2, 3, 4], [0.9, 0.2, 0.5, 0.1])
    0.8
    """
    outcomes, risks = read_outcomes(event, time).values, read_number_column(risk, "risk")
    if len(risks) != len(outcomes):
        raise ValueError(f"risk has {len(risks)} rows, but event and time have {len(outcomes)}.")
    return check_concordance(concordance(outcomes, risks, scoring_weights(sample_weight, len(risks))))
