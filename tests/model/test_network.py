import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.toys import camera_at, photograph, toy_vehicle
from unposed3d import ModelError
from unposed3d.geometry.cameras import turn_towards, turned
from unposed3d.geometry.views import windowed
from unposed3d.model.camera_head import LENS_FEATURES, CameraCode
from unposed3d.model.config import PAPER
from unposed3d.model.crops import crop
from unposed3d.model.encoder import MASK_FEATURES
from unposed3d.model.geometry_blocks import from_spherical, to_spherical
from unposed3d.model.network import Network
from unposed3d.model.weights import BUNDLED, load_model


def random_inputs(config, views):
    torch.manual_seed(0)
    tokens = 1 + config.crop_width * config.crop_height // 14**2
    return torch.randn(1, views, tokens, config.encoder_width + MASK_FEATURES), torch.randn(1, views, LENS_FEATURES)


@given(st.floats(0, 360), st.floats(-5, 60), st.floats(4, 50), st.floats(1, 2.5))
def test_camera_codes_decode_to_their_cameras(azimuth, elevation, distance, car_height):
    camera = windowed(camera_at(azimuth, elevation, distance), torch.tensor([120.0, 100, 520, 260]), 224, 140)
    height = torch.tensor(car_height)
    decoded = CameraCode.encode(camera, height).decode(camera, height)
    torch.testing.assert_close(decoded.world_to_camera, camera.world_to_camera, atol=1e-3, rtol=1e-4)
    torch.testing.assert_close(decoded.intrinsics, camera.intrinsics, atol=1e-2, rtol=1e-4)


@given(st.tuples(*[st.floats(-1, 1)] * 3).map(torch.tensor))
def test_spherical_coordinates_round_trip(point):
    torch.testing.assert_close(from_spherical(to_spherical(point)), point)


def test_an_off_centre_car_crops_like_a_centred_one():
    splats, centred = toy_vehicle().splats, camera_at(50, distance=14, width=1400, height=500)
    aside = turned(centred, turn_towards(torch.tensor([0.25, 0.0, 1.0])))
    first, second = (crop(photograph(splats, camera), 224, 140) for camera in (centred, aside))
    torch.testing.assert_close(first.camera.rotation, second.camera.rotation, atol=0.01, rtol=0)
    assert (first.mask - second.mask).abs().mean() < 0.015


def test_the_order_of_views_only_reorders_their_cameras():
    model = load_model()
    features, lenses = random_inputs(model.config, 3)
    forwards, backwards = model.network(features, lenses), model.network(features.flip(1), lenses.flip(1))
    torch.testing.assert_close(forwards.size, backwards.size)
    torch.testing.assert_close(forwards.cameras.translation, backwards.cameras.translation.flip(1), atol=1e-4, rtol=0)


def test_tokens_move_only_along_their_radius_until_the_angles_are_freed():
    network = load_model().network
    anchors = network.anchors.mean(1)
    held, free = (
        network.geometry(torch.ones(1, 1, network.config.width), anchors, freedom)[1][0] for freedom in (0, 1)
    )
    assert torch.linalg.cross(held, anchors).abs().max() < 1e-5 < torch.linalg.cross(free, anchors).abs().max()


def test_the_paper_preset_is_at_the_papers_scale():
    blocks = Network(PAPER)
    assert (len(blocks.geometry.blocks), len(blocks.texture.blocks)) == (5, 10)
    assert sum(parameter.numel() for parameter in blocks.parameters()) > 150e6


def test_weights_survive_saving(tmp_path):
    assert BUNDLED.stat().st_size < 40e6
    load_model().save(tmp_path / "model.safetensors")
    assert load_model(tmp_path).sha256 == load_model().sha256


@pytest.mark.parametrize("content", [None, b"", b"not safetensors at all"])
def test_bad_weights_are_named(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.safetensors").write_bytes(content)
    with pytest.raises(ModelError, match=r"bad\.safetensors"):
        load_model(tmp_path / "bad.safetensors")
