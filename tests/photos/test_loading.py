import math
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import ExifTags, Image, ImageCms

from unposed3d.photos import ImageSource, load_photo
from unposed3d.runtime.errors import InputError

ROWS, COLUMNS = np.mgrid[:48, :64]
CLEAN = np.dstack([ROWS * 5, COLUMNS * 4, 255 - ROWS - COLUMNS]).astype(np.uint8)
IMAGE = Image.fromarray(CLEAN)
Turn = Image.Transpose
STORED_AS = {
    2: Turn.FLIP_LEFT_RIGHT,
    3: Turn.ROTATE_180,
    4: Turn.FLIP_TOP_BOTTOM,
    5: Turn.TRANSPOSE,
    6: Turn.ROTATE_90,
    7: Turn.TRANSVERSE,
    8: Turn.ROTATE_270,
}


def rgb(source: ImageSource) -> np.ndarray:
    return load_photo(source).pixels.permute(1, 2, 0).numpy().astype(int)


@pytest.mark.parametrize(
    "case", ["RGB.png", "RGBA.png", "P.png", "RGB.webp", "RGB.heic", "RGB.avif", "CMYK.jpg", "CMYK.tif"]
)
def test_formats_give_the_same_pixels(tmp_path: Path, case: str) -> None:
    (IMAGE.quantize() if case == "P.png" else IMAGE.convert(Path(case).stem)).save(tmp_path / case, quality=95)
    assert np.abs(rgb(tmp_path / case) - CLEAN).mean() < 3.5
    assert load_photo(tmp_path / case).name == case


@pytest.mark.parametrize("suffix", ["jpg", "heic"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_rotated_photos_come_upright(tmp_path: Path, orientation: int, suffix: str) -> None:
    exif, path = Image.Exif(), tmp_path / f"turned.{suffix}"
    exif[ExifTags.Base.Orientation] = orientation
    IMAGE.transpose(STORED_AS[orientation]).save(path, exif=exif.tobytes(), quality=95)
    with Image.open(path) as opened:
        assert np.abs(rgb(path) - CLEAN).mean() < 3
        assert (rgb(opened) == rgb(path)).all()


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_grey_keeps_its_levels(tmp_path: Path, depth: type) -> None:
    Image.fromarray(CLEAN[..., 0].astype(depth) * (np.iinfo(depth).max // 255)).save(tmp_path / "grey.png")
    assert (rgb(tmp_path / "grey.png") == CLEAN[..., :1]).all()


def test_damaged_camera_tags_cost_only_the_focal_length(tmp_path: Path) -> None:
    pointer = struct.pack("<HHHIII", 1, ExifTags.IFD.Exif, 4, 1, 26, 0)
    past_the_end = struct.pack("<HHHIII", 1, ExifTags.Base.ExifVersion, 5, 1, 9999, 0)
    IMAGE.save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0" + pointer + past_the_end)
    assert load_photo(tmp_path / "a.jpg").focal is None


def test_transparency_goes_on_white() -> None:
    assert rgb(np.uint8([[[0, 0, 0, 0], [0, 0, 0, 128], [9, 9, 9, 255]]]))[0, :, 0].tolist() == [255, 127, 9]


def test_a_colour_profile_is_applied_unless_it_is_broken(tmp_path: Path) -> None:
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_for_blue = srgb.replace(b"rXYZ", b"swap").replace(b"bXYZ", b"rXYZ").replace(b"swap", b"bXYZ")
    for profile, stored in [(red_for_blue, CLEAN[..., ::-1]), (b"broken", CLEAN)]:
        Image.fromarray(stored).save(tmp_path / "tagged.png", icc_profile=profile)
        assert np.abs(rgb(tmp_path / "tagged.png") - CLEAN).max() <= 1


@pytest.mark.parametrize("suffix", ["heic", "avif"])
@pytest.mark.parametrize(
    ("primaries", "curve", "stored", "shown"),
    [(1, 13, (204, 77, 51), (204, 77, 51)), (12, 13, (204, 77, 51), (221, 64, 37)), (9, 18, (191,) * 3, (255,) * 3)],
    ids=["sRGB", "Display P3", "HLG's white"],
)
def test_colours_named_by_nclx_are_converted(tmp_path, suffix, primaries, curve, stored, shown):
    Image.new("RGB", (64, 48), stored).save(path := tmp_path / f"a.{suffix}", quality=100)
    start, box, rest = path.read_bytes().partition(b"colrnclx")
    path.write_bytes(start + box + struct.pack(">HH", primaries, curve) + rest[4:])
    np.testing.assert_allclose(rgb(path).mean((0, 1)), shown, atol=3)


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2).map(lambda size: (*size, 3))))
def test_array_types_agree(array: np.ndarray) -> None:
    for variant in (array, array / 255, array.astype(np.uint16) * 257, array.astype(int)):
        assert (rgb(variant) == array).all()


@pytest.mark.parametrize(
    "array", [CLEAN.transpose(2, 0, 1), CLEAN[:0], CLEAN * 1.0, CLEAN * np.nan, CLEAN.astype(int) - 9, None]
)
def test_unusable_arrays_are_refused(array: np.ndarray) -> None:
    with pytest.raises(InputError):
        load_photo(array)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic"])
@pytest.mark.parametrize("share", [0, 0.3, 0.8])
def test_cut_off_files_are_named(tmp_path: Path, suffix: str, share: float) -> None:
    path = tmp_path / f"cut.{suffix}"
    IMAGE.save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=rf"^can't read {path.name}: .*\Z"):
        load_photo(path)


def test_missing_files_are_named(tmp_path: Path) -> None:
    with pytest.raises(InputError, match=r"absent\.jpg: No such file"):
        load_photo(tmp_path / "absent.jpg")


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_huge_images_are_refused_from_the_header(tmp_path: Path, side: int) -> None:
    IMAGE.save(path := tmp_path / "huge.png")
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(InputError, match="over 160 megapixels"):
        load_photo(path)


@pytest.mark.filterwarnings("error")
def test_100_megapixels_load(tmp_path: Path) -> None:
    Image.new("L", (12_000, 8_400), 90).save(tmp_path / "large.jpg")
    assert load_photo(tmp_path / "large.jpg").pixels.shape == (3, 8_400, 12_000)


@pytest.mark.parametrize(
    ("millimetres", "recorded_size", "expected"),
    [(26, (4032, 3024), 26 * 80 / math.hypot(36, 24)), (0, (64, 48), None), (26, (4032, 2268), None)],
    ids=["resized", "unknown", "cropped"],
)
def test_exif_focal(tmp_path: Path, millimetres: int, recorded_size: tuple, expected: float | None) -> None:
    exif, tag = Image.Exif(), ExifTags.Base
    names = tag.FocalLengthIn35mmFilm, tag.ExifImageWidth, tag.ExifImageHeight
    exif[ExifTags.IFD.Exif] = dict(zip(names, (millimetres, *recorded_size), strict=True))
    exif[tag.Orientation] = 6
    IMAGE.save(tmp_path / "phone.jpg", exif=exif)
    assert load_photo(tmp_path / "phone.jpg").focal == pytest.approx(expected)


def test_files_from_cameras_and_other_tools(shared_data: Path) -> None:
    folder = shared_data / "formats/images"
    photos = {path.name: load_photo(path) for path in folder.iterdir()}
    assert np.abs(rgb(folder / "Landscape_6.jpg") - rgb(folder / "Landscape_1.jpg")).mean() < 5
    assert photos["IMG_5195.HEIC"].focal is None  # shot at 4032x3024, then cropped
    assert all(photo.pixels.float().std() > 10 for photo in photos.values())
