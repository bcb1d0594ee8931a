from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def studio(shared_data: Path) -> Callable[[int, int], np.ndarray]:
    """Gives a whole 720x480 frame, by the car's rank and the view's."""
    cars = sorted((shared_data / "unposed/studio").iterdir())
    return lambda car, view: np.array(Image.open(cars[car] / f"{view % 16 + 1:02}.webp").convert("RGB"))
