import pytest

import unposed3d
from unposed3d.cli.assets import DEMO_PICTURE


@pytest.fixture(scope="session")
def demo_car():
    return unposed3d.reconstruct([DEMO_PICTURE])


@pytest.fixture(scope="session")
def demo_mask():
    from unposed3d.photos import load_photo

    return unposed3d.CarFinder().find(load_photo(DEMO_PICTURE)).mask.numpy()
