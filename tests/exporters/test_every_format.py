"""What holds for all the formats, and so for any new one."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest
import torch

from tests.specimens import needles, red_car
from unposed3d import InputError
from unposed3d.asset import ModelIdentity
from unposed3d.asset.category import Category
from unposed3d.exporters import FORMATS, export

resource = pytest.importorskip("resource")

TERMS = "For research only.\nSee «the card» <here> & \0there"


@pytest.fixture(scope="module")
def car():
    return replace(red_car(), model=ModelIdentity("small-2", "0" * 64, TERMS))


def written(car, format, folder, **options):
    export(car, format, folder, **options)
    return b"".join(path.read_bytes() for path in sorted(folder.rglob("[!.]*")) if path.is_file())


@pytest.mark.parametrize("format", ["supersplat", "spz", "gltf", "nurec", "hugsim", "openscenario"])
def test_the_weights_terms_go_with_the_car(car, tmp_path, format):
    assert b"small-2. Their terms: For research only. See " in written(car, format, tmp_path)


def test_a_catalog_has_each_vehicles_category(car, tmp_path):
    export(
        {category: replace(car, category=category) for category in (Category.VAN, Category.PICKUP)},
        "openscenario",
        tmp_path,
    )
    entries = ElementTree.parse(tmp_path / "VehicleCatalog.xosc").iterfind(".//Vehicle")
    found = [
        (entry.get("vehicleCategory"), entry.find(".//Property[@name='category']").get("value")) for entry in entries
    ]
    assert found == [("van", "van"), ("car", "pickup")]


@pytest.mark.parametrize(("category", "number"), list(zip(Category, (13, 13, 14), strict=True)))
def test_hugsim_gets_the_class_that_cityscapes_gives(tmp_path, category, number):
    export(replace(needles(9), category=category), "hugsim", tmp_path)
    assert torch.load(tmp_path / "gs.pth", "cpu")[0][4].argmax(1).tolist() == [number] * 9


def test_esmini_is_left_to_draw_its_own_shadow(car, tmp_path):
    assert b'"shadow"' not in written(car, "esmini", tmp_path, shadow=True)
    (terms,) = ElementTree.parse(tmp_path / "VehicleCatalog.xosc").iterfind(".//Property[@name='terms']")
    assert terms.get("value").endswith("<here> & there")


@pytest.mark.parametrize(
    ("format", "name"),
    [
        *((format, "out") for format, target in FORMATS.items() if not target.needs_body),
        *(("usd", f"car{suffix}") for suffix in FORMATS["usd"].suffixes[2:]),
    ],
)
def test_a_full_disk_is_one_line_and_leaves_nothing(car, tmp_path, format, name):
    small, limits = replace(car, splats=car.splats[::10], body=None), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))  # past it, writing fails as on a full disk
    try:
        with pytest.raises(InputError, match=r"^can't write .*\Z"):
            export(small, format, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
