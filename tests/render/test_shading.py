import math

import av
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from tests.specimens import needles, red_car
from tests.toys import camera_at
from unposed3d import InputError
from unposed3d.asset.lighting import relight, render_lit
from unposed3d.geometry.transform import Similarity
from unposed3d.render import render
from unposed3d.render.light import Light, panorama_directions
from unposed3d.render.shading import Surfels, developed, shade, undeveloped
from unposed3d.render.skies import PRESETS, load_light

CAR, EVEN = red_car(), Light.of(torch.ones(3, 16, 32))
DIRECTIONS = panorama_directions(256, 128)
shares = st.floats(0, 1)


def lit(light, base=1.0, roughness=0.5, metal=0.0, coat=0.0, turn=None):
    """Random surfels high above the ground, each seen from its front."""
    normals, aside = F.normalize(torch.randn(2, 200, 3, generator=torch.Generator().manual_seed(0)), dim=-1)
    normals, sight = (
        rays @ (torch.eye(3) if turn is None else turn) for rays in (normals, F.normalize(0.9 * aside - normals))
    )
    roughness, metal, coat, occlusion, clear = (torch.full((200, 1), float(n)) for n in (roughness, metal, coat, 1, 0))
    surfels = Surfels(
        torch.full((200, 3), base), normals, roughness, metal, coat, occlusion, clear, torch.zeros(200, 3)
    )
    return shade(surfels, sight, torch.full((200, 1), 1e6), light)[0]


@given(shares, shares)
def test_coated_white_vanishes_in_an_even_light(roughness, metal):
    assert (lit(EVEN, 1.0, roughness, metal, coat=1) - 1).abs().quantile(0.99) < 1e-3


@given(st.floats(-math.pi, math.pi))
def test_turning_the_car_and_its_light_together_changes_nothing(angle):
    light, turn = load_light("day"), Similarity.turn("z", angle).rotation
    assert (lit(light.for_car(turn), 0.3, coat=1, turn=turn) - lit(light, 0.3, coat=1)).abs().mean() < 1e-3


@given(st.floats(0, 0.99))
def test_developing_can_be_undone(value):
    assert developed(undeveloped(torch.tensor(value))) == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_is_brighter_above_than_below(name):
    above, below = load_light(name).matte(torch.tensor([[0, 0, 1.0], [0, 0, -1]]))
    assert (above > 2 * below).all()


def test_a_panorama_keeps_its_sun_and_lies_as_in_blender(tmp_path):
    panorama = torch.full((32, 64, 3), 0.5)
    panorama[14:16, 15:17] = torch.tensor([4000.0, 0, 0])  # a quarter of the way across
    picture = av.VideoFrame.from_ndarray(panorama.numpy(), format="gbrpf32le")
    for suffix in ("hdr", "exr"):
        encoder = av.CodecContext.create(suffix, "w")
        encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 64, 32, "gbrpf32le", 1
        (path := tmp_path / f"sky %d.{suffix}").write_bytes(
            b"".join(map(bytes, encoder.encode(picture) + encoder.encode()))
        )
        left, right = load_light(path).matte(torch.tensor([[0, 1.0, 0], [0, -1, 0]]))
        assert left[0] > 30 * right[0]
        assert abs(left[1] / right[1] - 1) < 0.1
        path.write_bytes(path.read_bytes()[:20])
        with pytest.raises(InputError, match="can't be read"):
            load_light(path)


def test_paint_mirrors_a_sharp_horizon_that_moves_with_the_view():
    light, rows = Light.of(10.0 * (DIRECTIONS[..., 2] > 0).expand(3, -1, -1)), []
    for elevation in (0, 14):
        camera = camera_at(-90, elevation, 5)
        heights = torch.linspace(0.45, 1.05, 121)
        x, y = camera.project(torch.stack([heights * 0, heights * 0 - 0.88, heights], 1))[0].long().T
        green = render_lit(CAR, camera, light).color[1, y, x]
        jumps = green[8:] - green[:-8]  # over 4 cm
        assert jumps.max() > 0.6 * (green.max() - green.min()) > 0.15
        rows.append(heights[jumps.argmax()])
    assert rows[1] > rows[0] + 0.05


def test_windows_are_clear_but_doors_are_not():
    camera = camera_at(-90, 0, width=320, height=180)
    drawn = render_lit(CAR, camera)
    (x, y), (door_x, door_y) = camera.project(torch.tensor([[0.3, -0.7, 1.22], [0, -0.9, 0.7]]))[0].long()
    assert drawn.alpha[y, x] > 0.99
    assert 0.5 < drawn.opacity[y, x] < 0.85
    assert drawn.opacity[door_y, door_x] > 0.99
    assert (drawn.alpha - render(CAR.splats, camera).alpha).abs().mean() < 0.005


@pytest.mark.parametrize("light", [None, "night"])
def test_only_the_lamps_that_are_switched_on_change(light):
    off = relight(CAR, light).splats.colors
    tail, brake, left = (relight(CAR, light, [name]).splats.colors - off for name in ("tail", "brake", "left"))
    assert CAR.splats.means[brake.any(1), 0].max() < -1.5
    assert CAR.splats.means[left.any(1), 1].min() > 0
    assert brake.sum() > tail.sum() > 10


def test_baked_harmonics_look_more_like_the_shaded_car_than_plain_colours_do():
    camera = camera_at(60, width=320, height=180)
    shaded = render_lit(CAR, camera, "day")
    plain, turning = (
        (render(relight(CAR, "day", harmonics=on).splats, camera).color - shaded.color)[:, shaded.opacity > 0.99]
        .abs()
        .mean()
        for on in (False, True)
    )
    assert turning < plain < 0.06


def test_a_car_out_of_the_picture_draws_nothing():
    camera = camera_at(0, width=32, height=18)
    camera.intrinsics[0, 2] += 500
    assert not render_lit(CAR, camera, lamps=["head"]).color.any()


def test_a_car_without_a_body_cannot_be_lit():
    with pytest.raises(InputError, match="lighting needs"):
        render_lit(needles(), camera_at(0))
