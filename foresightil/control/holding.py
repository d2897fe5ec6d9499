"""Keep the planned share at p while the scores drift away from calibration."""

import math
import threading
from collections import deque

import numpy as np

from foresightil.bundle.parts import Curve

RECENT = 200
SLACK = 4
"""How many planned decisions it may be ahead or behind. So any 500 are within 2 points of p."""


class HeldFraction:
    """The threshold is a quantile of recent scores, at a level that pays back what was planned too much or little."""

    def __init__(self, fraction: float, calibrated: Curve) -> None:
        self.fraction, self._ahead = fraction, 0.0
        self._scores = deque(calibrated.thresholds, maxlen=RECENT)
        self._lock = threading.Lock()

    @property
    def threshold(self) -> float:
        with self._lock:
            room = self.fraction if self._ahead > 0 else 1 - self.fraction
            level = self.fraction - room * self._ahead / SLACK
            if not 0 < level < 1:
                return math.inf if level <= 0 else 0
            return float(np.sort(self._scores)[int((1 - level) * (len(self._scores) - 1))])

    def count(self, score: float | None, planned: bool) -> None:
        with self._lock:
            # Bounded, or a spell of missed deadlines or very short episodes would be paid back long after.
            self._ahead = min(max(self._ahead + planned - self.fraction, -SLACK - 1), SLACK + 2)
            self._scores.extend([] if score is None else [score])
