from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from unposed3d.photos import CarFinder, gather_sightings, load_photo
from unposed3d.photos.outline import keep_solid_body, snap_to_edges
from unposed3d.runtime.errors import InputError, ModelError, NoVehicleError
from unposed3d.runtime.notices import NoticeKind

BLANK = np.full((100, 200, 3), 128, np.uint8)
MASK = np.pad(np.ones((50, 120), bool), ((20, 30), (30, 50)))


@pytest.fixture
def modelless(tmp_path_factory: pytest.TempPathFactory) -> CarFinder:
    empty = tmp_path_factory.mktemp("empty")
    return CarFinder(empty, empty)


def test_masks_match_the_true_ones(shared_data: Path) -> None:
    for car, view in zip(sorted((shared_data / "turntable/train").iterdir()), ["03", "13"], strict=False):
        truth = np.array(Image.open(car / f"{view}.mask.png").convert("L")) > 127
        found = CarFinder().find(load_photo(car / f"{view}.webp")).mask.numpy()
        assert (found & truth).sum() / (found | truth).sum() > 0.97
        assert found.sum() / truth.sum() == pytest.approx(1, abs=0.025)


def test_a_box_overrides_prominence(studio: Callable) -> None:
    small = np.pad(studio(1, 2)[::2, ::2], ((120, 120), (0, 0), (0, 0)), "edge")
    photo = load_photo(np.hstack([studio(0, 2), small]))
    prominent = CarFinder().find(photo)
    assert prominent.box[2] < 720
    assert prominent.warnings == ()
    assert CarFinder().find(photo, box=CarFinder().detect(photo)[1].box).box[0] > 720


def test_rivals_get_a_warning_and_the_same_answer_each_time(studio: Callable) -> None:
    photo = load_photo(np.hstack([studio(0, 2), studio(1, 2)]))
    first, second = CarFinder().find(photo), CarFinder().find(photo)
    assert "several vehicles" in first.warnings[0]
    assert torch.equal(first.mask, second.mask)


def test_a_photo_without_a_vehicle_is_named(shared_data: Path) -> None:
    with pytest.raises(NoVehicleError, match=r"Landscape_1\.jpg"):
        CarFinder().find(load_photo(shared_data / "formats/images/Landscape_1.jpg"))


@pytest.mark.parametrize("box", [None, (10, 10, 90, 90)])
def test_missing_models_are_reported(modelless: CarFinder, box: tuple | None) -> None:
    with pytest.raises(ModelError):
        modelless.find(load_photo(BLANK), box)


@pytest.mark.parametrize(
    "mask",
    [
        MASK,
        MASK * 0.9,
        MASK.astype(np.uint8),
        MASK.astype(np.uint16),
        torch.from_numpy(MASK),
        Image.fromarray(MASK),
        np.dstack([BLANK, MASK * np.uint8(255)]),
    ],
)
def test_a_given_mask_needs_no_model(modelless: CarFinder, mask: np.ndarray) -> None:
    sighting = modelless.find(load_photo(BLANK), mask=mask)
    assert (sighting.mask.numpy() == MASK).all()
    assert sighting.box == (30, 20, 150, 70)
    (warning,) = sighting.warnings
    assert "people weren't looked for" in warning


def test_a_cut_off_car_gets_a_warning(modelless: CarFinder) -> None:
    sighting = replace(modelless, keep_people=True).find(load_photo(BLANK[:, 40:], "a.jpg"), mask=MASK[:, 40:])
    assert sighting.warnings == ("a.jpg: the car is cut off by the frame",)
    assert sighting.warnings[0].kind == NoticeKind.CUT_OFF


def test_an_obstacle_hides_what_a_given_mask_lacks_in_its_box(modelless: CarFinder) -> None:
    photo, far_away = load_photo(BLANK), (170, 0, 190, 10)
    hidden = modelless.find(photo, mask=MASK, obstacles=[(-20.5, 40, 60, 500), far_away]).hidden
    assert hidden.sum() == 60 * 60 - 30 * 30
    assert modelless.find(photo, mask=MASK, obstacles=[far_away]).hidden is None


def test_an_obstacle_that_no_detector_knows_is_cut_out(studio: Callable) -> None:
    pixels = studio(0, 2)[::2, ::2].copy()
    pixels[90:, 170:195] = (30, 160, 40)
    sighting = CarFinder().find(load_photo(pixels), obstacles=[(170, 90, 195, 300)])
    assert sighting.hidden[95:150, 174:191].all()
    assert not sighting.mask[95:150, 174:191].any()


def test_a_car_seen_from_above_is_found(shared_data: Path) -> None:
    box = CarFinder().find(load_photo(shared_data / "cases/from-above.jpg")).box
    assert box == pytest.approx((272, 35, 425, 275), abs=10)


def test_a_car_that_passes_for_a_train_is_found(shared_data: Path) -> None:
    car, road = shared_data / "unposed/web/01717.webp", Image.new("RGB", (800, 600), (70, 70, 72))
    road.paste(Image.open(car), (240, 200), Image.open(car.with_suffix(".mask.png")).convert("L"))
    assert CarFinder().find(load_photo(road)).box == pytest.approx((240, 200, 560, 375), abs=15)


@pytest.mark.parametrize(
    "box", [(1, 2, 3), (90, 10, 10, 90), (300, 0, 400, 90), (0, 0, 1, 1), (0, 0, np.nan, 9), (0, 0, np.inf, 9), 5]
)
def test_bad_boxes_are_refused(modelless: CarFinder, box: tuple) -> None:
    with pytest.raises(InputError, match="the box for"):
        modelless.find(load_photo(BLANK), box)


@pytest.mark.parametrize("mask", [MASK.T, MASK & False, "absent.png"])
def test_bad_masks_are_refused(modelless: CarFinder, mask: np.ndarray) -> None:
    with pytest.raises(InputError, match="the mask"):
        modelless.find(load_photo(BLANK), mask=mask)


def test_cleaning_fills_holes_drops_specks_and_keeps_mirrors() -> None:
    expected = torch.from_numpy(MASK).float()
    expected[25:30, 152:160] = 1  # a mirror, two pixels from the body
    coverage = expected.clone()
    coverage[40:50, 60:80], coverage[90:95, 5:10] = 0, 1
    assert torch.equal(keep_solid_body(coverage[None, None], coverage[None, None] < 0)[0, 0], expected)
    assert not keep_solid_body(torch.zeros(1, 1, 9, 9), torch.zeros(1, 1, 9, 9).bool()).any()


def test_a_soft_outline_moves_to_the_colour_edge() -> None:
    columns = torch.arange(64).expand(1, 1, 64, 64)
    snapped = snap_to_edges(((columns - 32.5) / 2).sigmoid(), (columns >= 32).float().expand(1, 3, -1, -1))
    assert torch.equal(snapped > 0.5, columns >= 32)


def test_a_folder_is_read_in_natural_order(modelless: CarFinder, tmp_path: Path) -> None:
    for name in ["v10.png", "V2.JPG", "v1.png", ".hidden.png"]:
        Image.fromarray(BLANK).save(tmp_path / name)
    (tmp_path / "notes.txt").touch()
    for sources in (tmp_path, [str(tmp_path)]):
        sightings = gather_sightings(sources, modelless, masks=[MASK] * 3)
        assert [sighting.photo.name for sighting in sightings] == ["v1.png", "V2.JPG", "v10.png"]


def test_arrays_get_distinct_names(modelless: CarFinder) -> None:
    assert len(gather_sightings(BLANK, modelless, masks=MASK)) == 1
    pair = gather_sightings(np.stack([BLANK] * 2), modelless, masks=np.stack([MASK] * 2))
    assert [sighting.photo.name for sighting in pair] == ["photo-1", "photo-2"]


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ([], {}, "1 to 64 photos, not 0"),
        ([BLANK] * 65, {}, "1 to 64 photos, not 65"),
        ([BLANK] * 2, {"boxes": [None]}, "one box for each photo"),
        ([BLANK], {"masks": [MASK] * 2}, "one mask for each photo"),
        ([BLANK, "clip.mp4"], {}, "on its own"),
        (["clip.mp4"], {"boxes": [None]}, "not with a video"),
    ],
)
def test_inputs_that_do_not_add_up(modelless: CarFinder, sources: list, options: dict, message: str) -> None:
    with pytest.raises(InputError, match=message):
        gather_sightings(sources, modelless, **options)


def test_an_empty_folder_is_refused(modelless: CarFinder, tmp_path: Path) -> None:
    with pytest.raises(InputError, match="holds no photos"):
        gather_sightings(tmp_path, modelless)
