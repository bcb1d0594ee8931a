from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from tests.specimens import needles
from tests.toys import camera_at, toy_vehicle
from unposed3d.asset import PhotoCamera
from unposed3d.asset.filming import write_stills
from unposed3d.geometry.images import pixel_centres, sample
from unposed3d.geometry.lens import Distortion
from unposed3d.render import render
from unposed3d.render.distorted import render_distorted

CAMERA = camera_at(70, distance=4.5, width=320, height=200)
LENSES = [Distortion("opencv", (-0.3, 0.1, 0.01, -0.01)), Distortion("fisheye", (-0.1, 0.02, 0, 0))]


def test_a_lens_that_bends_nothing_draws_as_a_pinhole():
    splats, camera = needles().splats, camera_at(70, width=160, height=100)
    drawn, straight = render_distorted(splats, camera, Distortion("opencv", (0, 0, 0, 0))), render(splats, camera)
    assert (drawn.color - straight.color).abs().mean() < 2e-4
    assert (drawn.depth - straight.depth).abs().median() < 1e-3


@pytest.mark.parametrize("lens", LENSES)
def test_opencv_straightens_the_picture(lens):
    splats = needles().splats
    splats = replace(splats, scales=splats.scales.clamp(0.02, 0.08))
    rays = torch.cat([pixel_centres(320, 200), torch.ones(200, 320, 1)], -1) @ CAMERA.intrinsics.inverse().T
    project = cv2.fisheye.projectPoints if lens.model == "fisheye" else cv2.projectPoints
    arrays = (rays.view(-1, 1, 3), torch.zeros(3), torch.zeros(3), CAMERA.intrinsics, torch.tensor(lens.coefficients))
    pixels = torch.tensor(project(*(array.double().numpy() for array in arrays))[0]).float().view(200, 320, 2)
    bent, straight = render_distorted(splats, CAMERA, lens).color, render(splats, CAMERA).color
    assert (sample(bent, pixels) - straight).abs().mean() < 0.005
    assert (bent - straight).abs().mean() > 0.03


def test_a_still_drawn_in_tiles_is_the_same(tmp_path, monkeypatch):
    for name, side in (("whole", 2048), ("tiled", 200)):
        monkeypatch.setattr("unposed3d.asset.filming.TILE", side)
        write_stills(toy_vehicle(), [PhotoCamera.of("a.jpg", CAMERA)], tmp_path / name, overwrite=False)
    whole, tiled = (cv2.imread(tmp_path / name / "0000.png", cv2.IMREAD_UNCHANGED) for name in ("whole", "tiled"))
    assert whole[..., 3].max() == 255
    assert np.abs(whole.astype(int) - tiled)[whole[..., 3] > 50].max() <= 2


def test_stills_honour_a_cameras_distortion(tmp_path):
    vehicle = needles()
    write_stills(vehicle, [PhotoCamera.of("a.jpg", CAMERA, LENSES[0])], tmp_path / "stills", overwrite=False)
    expected = render_distorted(vehicle.splats, CAMERA, LENSES[0]).depth
    np.testing.assert_allclose(np.load(tmp_path / "stills/0000.depth.npy"), expected)
