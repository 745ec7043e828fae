"""Sets when a student answers, from held-out learn cases. The trial then tests that choice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from autoctx.core.student import Routing, log_odds

FEWEST_CASES = 10
LEAST_SHARE = 0.1
SPENT_MARGIN = 0.2
"""The part of the margin that the threshold may use. The trial needs the rest to prove anything."""
FLATTEST = 0.05


@dataclass(frozen=True)
class Observed:
    probability: float
    student: float
    teacher: float
    """Their scores on one case."""
    agreement: float


def calibrated(model: str, seen: Sequence[Observed]) -> Routing:
    """Platt's scaling of the student's scores, with a prior that keeps it finite when none is wrong."""
    x = np.array([[log_odds(one.probability), 1.0] for one in seen])
    y, weights = np.array([one.student for one in seen]), np.zeros(2)
    for _ in range(25):
        p = 0.5 + 0.5 * np.tanh(x @ weights / 2)
        weights += np.linalg.solve((x.T * (p * (1 - p))) @ x + np.eye(2), x.T @ (y - p) - weights)
    if weights[0] < FLATTEST:  # its probability tells nothing, but a surer answer must not rank lower
        weights = np.array([FLATTEST, log_odds((y.sum() + 1) / (len(y) + 2)) - FLATTEST * x[:, 0].mean()])
    return Routing(model, round(float(weights[0]), 4), round(float(weights[1]), 4))


def choose(model: str, seen: Sequence[Observed], margin: float) -> Routing | None:
    """The lowest threshold at which the pair stays level with the teacher. None if that saves too little."""
    valid = [one for one in seen if one.probability > 0]
    if not valid:
        return None
    curve = calibrated(model, valid)
    for threshold in sorted({math.floor(curve.confidence(one.probability) * 1e4) / 1e4 for one in valid}):
        routing = replace(curve, threshold=threshold, cases=len(seen))
        local = [one for one in valid if routing.stands(one.probability)]
        if len(local) < LEAST_SHARE * len(seen):
            break
        if sum(one.teacher - one.student for one in local) <= SPENT_MARGIN * margin * len(seen):
            agreement = fmean(one.agreement for one in local)
            return replace(routing, share=round(len(local) / len(seen), 4), agreement=round(agreement, 4))
    return None
