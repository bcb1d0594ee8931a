"""Randomness that depends on what is being computed, and not on what came before it."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def seeded(*key: object) -> Iterator[None]:
    state = random.getstate()
    with torch.random.fork_rng(devices=[]):
        random.seed(repr(key))
        torch.default_generator.manual_seed(random.getrandbits(63))
        try:
            yield
        finally:
            random.setstate(state)
