"""Prints the weights of the doubts in reconstruction/confidence.py, fitted on the cars that training holds out.

python recipes/confidence.py ../shared/data/turntable/train
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.optimize import nnls

from unposed3d.datasets import read_posed_cars
from unposed3d.evaluation.confidence import run_trials
from unposed3d.evaluation.results import Job, Sheet
from unposed3d.reconstruction import confidence, pipeline

PULL = 3.0  # trials' worth of belief that every doubt matters a little


def measure(job: Job) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's doubts and its error."""
    verdicts, doubts, errors = [], [], []

    def judge(*arguments):
        verdicts.append(confidence.judge(*arguments))
        return verdicts[-1]

    with patch.object(pipeline, "judge", judge):
        for record in run_trials(job, read_posed_cars(job.data)[::10], Sheet(0)):
            if "lpips" in record:
                doubts.append([verdicts[-1].doubts[name] for name in confidence.DOUBTS])
                errors.append(record["lpips"])
    return np.array(doubts), np.array(errors)


def fit(doubts: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The base error, then a weight of zero or more for each doubt."""
    prior = PULL**0.5 * np.diag([0, *doubts.std(0)])
    rows = np.vstack([np.column_stack([np.ones(len(doubts)), doubts]), prior])
    return nnls(rows, np.concatenate([errors, np.full(len(prior), PULL**0.5 * 0.2 * errors.std())]))[0]


if __name__ == "__main__":
    for name, weight in zip(("base", *confidence.DOUBTS), fit(*measure(Job(Path(sys.argv[1])))), strict=True):
        print(f"{name}: {weight:.3f}")
