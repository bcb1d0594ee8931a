import pytest
from PIL import Image, ImageOps

from unposed3d import CarFinder
from unposed3d.cli.assets import DEMO_PICTURE
from unposed3d.library import build_library
from unposed3d.photos import load_photo


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """Four cars made of the demo picture, with masks to spare each new process two models, and a broken photo."""
    folder = tmp_path_factory.mktemp("fleet")
    photo = Image.open(DEMO_PICTURE)
    mask = Image.fromarray(CarFinder().find(load_photo(DEMO_PICTURE)).mask.numpy())
    (folder / "d").mkdir()
    for name, order in {"a": "RGB", "b": "GRB", "c": "BGR", "d/1": "RGB", "d/2": "RGB"}.items():
        pictures = {".jpg": Image.merge("RGB", [photo.getchannel(band) for band in order]), ".mask.png": mask}
        for ending, picture in pictures.items():
            (ImageOps.mirror(picture) if name == "d/2" else picture).save(folder / f"{name}{ending}")
    (folder / "broken.jpg").write_bytes(DEMO_PICTURE.read_bytes()[:2000])
    return folder


@pytest.fixture(scope="session")
def unbroken(fleet, tmp_path_factory):
    """The fleet's library, from one undisturbed run."""
    out = tmp_path_factory.mktemp("unbroken")
    build_library(fleet, out, refine=False)
    return out
