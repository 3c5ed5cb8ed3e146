"""Simulated tables whose true effects are known. All have noise of variance 1."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

Truth = tuple[np.ndarray, np.ndarray, np.ndarray]  # each row's mean outcome of the two arms, propensity and effect


class Table(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    treatment: np.ndarray
    effect: np.ndarray


def no_effect(X: np.ndarray) -> Truth:
    """Wager and Athey (2018), design 1: the first column drives both the treatment and the outcome."""
    return 2 * X[:, 0] - 1, (1 + 20 * X[:, 0] * (1 - X[:, 0]) ** 3) / 4, np.zeros(len(X))


def smooth_effect(X: np.ndarray) -> Truth:
    """The same confounding, with the effect of their design 2."""
    return *no_effect(X)[:2], (1 + expit(20 * (X[:, :2] - 1 / 3))).prod(axis=1)


def nie_wager_a(X: np.ndarray) -> Truth:
    """Nie and Wager (2021): a hard outcome and propensity, and an easy effect."""
    wave = np.sin(np.pi * X[:, 0] * X[:, 1])
    return wave + 2 * (X[:, 2] - 0.5) ** 2 + X[:, 3] + X[:, 4] / 2, wave.clip(0.1, 0.9), (X[:, 0] + X[:, 1]) / 2


def nie_wager_b(X: np.ndarray) -> Truth:
    """A randomised trial."""
    outcome = np.maximum(np.maximum(X[:, 0] + X[:, 1], X[:, 2]), 0) + np.maximum(X[:, 3] + X[:, 4], 0)
    return outcome, np.full(len(X), 0.5), X[:, 0] + np.logaddexp(0, X[:, 1])


def nie_wager_c(X: np.ndarray) -> Truth:
    """Strong confounding, and a constant effect."""
    return 2 * np.logaddexp(0, X[:, :3].sum(axis=1)), expit(-X[:, 1] - X[:, 2]), np.ones(len(X))


def nie_wager_d(X: np.ndarray) -> Truth:
    """The outcomes of the two arms are unrelated."""
    treated, control = np.maximum(X[:, :3].sum(axis=1), 0), np.maximum(X[:, 3] + X[:, 4], 0)
    return (treated + control) / 2, 1 / (1 + np.exp(-X[:, 0]) + np.exp(-X[:, 1])), treated - control


DESIGNS = [no_effect, smooth_effect, nie_wager_a, nie_wager_b, nie_wager_c, nie_wager_d]
_HAVE_NORMAL_COLUMNS = {nie_wager_b, nie_wager_c, nie_wager_d}


def simulate(design: Callable[[np.ndarray], Truth], n_rows: int, n_columns: int, seed: int) -> Table:
    random = np.random.default_rng(seed)
    X = (random.standard_normal if design in _HAVE_NORMAL_COLUMNS else random.random)((n_rows, n_columns))
    outcome, propensity, effect = design(X)
    treatment = (random.random(n_rows) < propensity).astype(float)
    return Table(X, outcome + (treatment - 0.5) * effect + random.standard_normal(n_rows), treatment, effect)
