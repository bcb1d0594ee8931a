"""Learns which way to lean when a car is unfamiliar.

Left alone, the regressor gives an unfamiliar car the average size of the training cars, which may be far from that of
the cars on users' streets. Here each training car is predicted as if it had been left out, the cars are weighted to
resemble those streets, and the errors that remain are fitted against how unfamiliar each crop was.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

from unposed3d.model.regressor import NEIGHBOURS, Regressor, strangeness

LENGTH_SPREAD = 0.11  # of the log length, on the street
DENSITY_WIDTH = 0.05
REWEIGHTINGS, SMALLEST_ERROR = 15, 0.02  # turn least squares into least absolute errors
RIDGE = 0.01


def _left_out(regressor: Regressor, factor: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """Each example's error in log size [N, 3], and its familiarity [N], were its whole group not an example."""
    examples, inverse = regressor.examples[: len(factor)].float(), torch.cholesky_inverse(factor)
    errors, familiarity = torch.zeros(len(factor), 3), torch.zeros(len(factor))
    for group in groups.unique():
        own = (groups == group).nonzero()[:, 0]
        errors[own] = torch.linalg.solve(inverse[own][:, own], regressor.coefficients[own, :3])
        likeness = regressor.kernel(examples[own], examples).index_fill_(1, own, 0)
        familiarity[own] = likeness.topk(min(NEIGHBOURS, len(examples))).values.mean(1)
    return errors, familiarity


def street_weights(log_lengths: Tensor, typical_length: float) -> Tensor:
    """Weights, with a mean of 1, under which these cars' lengths are spread as a street's are."""
    density = torch.stack(
        [(-0.5 * ((length - log_lengths) / DENSITY_WIDTH) ** 2).exp().sum() for length in log_lengths]
    )
    weights = (-0.5 * ((log_lengths - math.log(typical_length)) / LENGTH_SPREAD) ** 2).exp() / density
    return weights / weights.mean()


def learn_lean(
    regressor: Regressor, factor: Tensor, log_sizes: Tensor, groups: Tensor, photographed: Tensor, typical_length: float
) -> None:
    """`factor` is the Cholesky factor of the examples' kernel, and `groups` numbers each example's car or model."""
    errors, familiarity = (values[photographed] for values in _left_out(regressor, factor, groups))
    log_sizes = log_sizes[photographed]
    street = street_weights(log_sizes[:, 0], typical_length)
    guesses = log_sizes - errors - regressor.average[:3]
    for side, (guess, error) in enumerate(zip(guesses.T, errors.T, strict=True)):
        terms, weights = strangeness(familiarity) * torch.stack([torch.ones_like(guess), guess]), street
        for _ in range(REWEIGHTINGS):
            lean = torch.linalg.solve(terms * weights @ terms.T + RIDGE * torch.eye(2), terms * weights @ error)
            weights = street * SMALLEST_ERROR / (error - lean @ terms).abs().clamp_min(SMALLEST_ERROR)
        regressor.unfamiliar[:, side] = lean
