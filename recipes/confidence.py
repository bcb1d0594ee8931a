"""Prints the weights of the doubts in reconstruction/confidence.py, fitted on the cars that training holds out.

python recipes/confidence.py ../shared/data/turntable/train [coarse]

With `coarse`, only that weight is fitted, with the others as they are, from a few photos and shrunk copies of them.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.optimize import nnls

from unposed3d import reconstruct
from unposed3d.asset.viewing import to_image
from unposed3d.datasets import read_posed_cars
from unposed3d.evaluation.appearance import Judge
from unposed3d.evaluation.confidence import run_trials
from unposed3d.evaluation.results import Job, Sheet
from unposed3d.losses import Lpips
from unposed3d.photos.degrading import shrunk
from unposed3d.reconstruction import confidence, pipeline
from unposed3d.runtime.seeding import seeded

PULL = 3.0  # trials' worth of belief that every doubt matters a little
COARSE_CARS = 4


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


def coarse_weight(data: Path) -> float:
    """The rise in error that shrinking a photo causes and no other doubt explains, for each unit of this one."""
    lpips, unexplained, coarseness = Lpips(), 0.0, 0.0
    for rank, car in enumerate(read_posed_cars(data)[::10][:COARSE_CARS]):
        judge, view = (
            Judge([car.frames[(3 * rank + step) % 16] for step in (1, 3)], lpips),
            car.frames[3 * rank + 2].load(),
        )
        with seeded(rank):
            small = shrunk(view, 40)
        for sign, shown in ((-1, view), (1, small)):
            with patch.object(pipeline, "judge", wraps=confidence.judge) as spy:
                vehicle = reconstruct([to_image(shown.image)], masks=[(shown.mask > 0.5).numpy()])
            doubts = confidence.judge(*spy.call_args.args).doubts
            coarseness += sign * doubts.pop("coarse")
            explained = sum(confidence.DOUBTS[name].weight * value for name, value in doubts.items())
            unexplained += sign * (judge.score(vehicle.splats, (0, 1))["lpips"] - explained)
    return unexplained / coarseness


if __name__ == "__main__":
    if "coarse" in sys.argv[2:]:
        print(f"coarse: {coarse_weight(Path(sys.argv[1])):.3f}")
    else:
        for name, weight in zip(("base", *confidence.DOUBTS), fit(*measure(Job(Path(sys.argv[1])))), strict=True):
            print(f"{name}: {weight:.3f}")
