import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("UNPOSED3D_DEVICE", "cpu")
if "PYTEST_XDIST_WORKER" in os.environ:  # each worker has a core of its own
    os.environ["OMP_NUM_THREADS"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data() -> Path:
    """Real photos and files written by other tools. Their terms keep them out of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the data sets in ../shared/data, which are not part of the repository")
    return folder
