import pytest

from unposed3d.cli.assets import DEMO_PICTURE
from unposed3d.reconstruction import reconstruct


@pytest.fixture(scope="session")
def vehicle():
    """A car that looks real enough for the detector, to draw data sets of."""
    return reconstruct([DEMO_PICTURE])
