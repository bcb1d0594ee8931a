"""Each export is read without our readers, and drawn by cameras that stand in the target's own frame."""

import json
import struct
from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from plyfile import PlyData
from pxr import Usd, UsdGeom, UsdVol

from tests.outsiders import gltf_faults, splat_transform
from tests.specimens import needles, red_car
from tests.toys import camera_at
from unposed3d.exporters import export
from unposed3d.geometry import Cameras, Splats, rigid_matrix
from unposed3d.render import render

X, Y, Z = torch.eye(3)
CAMERAS = Cameras.stack([camera_at(azimuth, 20, width=256, height=160) for azimuth in (25, 130, 280)])
KHR = "KHR_gaussian_splatting:"


def likeness(vehicle, splats, axes, origin=0 * Z, scale=1.0):
    """The least PSNR, for a file whose coordinates are scale × axes @ (point - origin)."""
    rotation = CAMERAS.rotation @ torch.stack(axes).T
    position = scale * (CAMERAS.position - origin) @ torch.stack(axes).T
    cameras = replace(CAMERAS, world_to_camera=rigid_matrix(rotation, -(rotation @ position[..., None])[..., 0]))
    error = render(splats, cameras).color - render(vehicle.splats, CAMERAS).color
    return float(-10 * error.square().mean((1, 2, 3)).max().log10())


def from_ply(path):
    table = PlyData.read(path)["vertex"].data

    def take(*prefixes):
        return torch.tensor(np.array([table[name] for name in table.dtype.names if name.startswith(prefixes)])).T

    rest = take("f_rest").reshape(len(table), 3, -1).mT if "f_rest_0" in table.dtype.names else torch.empty(0)
    sh = torch.cat([take("f_dc")[:, None], rest], 1)
    return Splats(take("x", "y", "z"), take("rot"), take("scale").exp(), take("opacity")[:, 0].sigmoid(), sh)


def from_glb(path):
    data = path.read_bytes()
    (length,) = struct.unpack_from("<I", data, 12)
    document = json.loads(data[20 : 20 + length])
    (primitive,) = document["meshes"][0]["primitives"]
    assert primitive["mode"] == 0
    extension = primitive["extensions"][KHR[:-1]]
    assert (extension["kernel"], extension["colorSpace"]) == ("ellipse", "srgb_rec709_display")

    def take(name):
        accessor = document["accessors"][primitive["attributes"][name]]
        view = document["bufferViews"][accessor["bufferView"]]
        floats = np.frombuffer(data, "<f4", view["byteLength"] // 4, 28 + length + view["byteOffset"])
        return torch.tensor(floats).view(accessor["count"], -1)

    sh = torch.stack([take(name) for name in sorted(primitive["attributes"]) if "SH_DEGREE" in name], 1)
    return Splats(
        take("POSITION"), take(KHR + "ROTATION").roll(1, 1), take(KHR + "SCALE"), take(KHR + "OPACITY")[:, 0], sh
    )


@pytest.fixture(scope="module", params=[0, 3], ids="degree {}".format)
def vehicle(request):
    return needles(degree=request.param)


def test_supersplat(vehicle, tmp_path):
    export(vehicle, "supersplat", tmp_path / "car.ply")
    assert likeness(vehicle, from_ply(tmp_path / "car.ply"), (-Y, -Z, X)) > 45


def test_playcanvas_stands_the_ply_upright_facing_forwards(vehicle, tmp_path):
    export(vehicle, "supersplat", tmp_path / "car.ply")
    assert likeness(vehicle, from_glb(splat_transform(tmp_path / "car.ply", tmp_path / "car.glb")), (Y, Z, X)) > 45


def test_spz(vehicle, tmp_path):
    export(vehicle, "spz", tmp_path / "car.spz")
    converted = splat_transform(tmp_path / "car.spz", tmp_path / "car.ply")  # by Niantic's library, to a PLY's axes
    assert likeness(vehicle, from_ply(converted), (-Y, -Z, X)) > 35


def test_gltf(vehicle, tmp_path):
    export(vehicle, "gltf", tmp_path / "car.glb")
    assert likeness(vehicle, from_glb(tmp_path / "car.glb"), (Y, Z, X)) > 45


def test_the_validator_objects_only_to_the_names_of_an_extension_newer_than_itself(vehicle, tmp_path):
    export(vehicle, "gltf", tmp_path / "car.glb")
    faults = gltf_faults(tmp_path / "car.glb")
    assert [f for f in faults if f["code"] != "MESH_PRIMITIVE_INVALID_ATTRIBUTE" or KHR not in f["pointer"]] == []


@pytest.mark.parametrize("suffix", [".usdc", ".usda", ".usdz"])
def test_usd(vehicle, tmp_path, suffix):
    export(vehicle, "usd", path := tmp_path / f"car{suffix}")
    assert list(tmp_path.iterdir()) == [path]
    stage = Usd.Stage.Open(str(path))
    assert stage.GetDefaultPrim().GetTypeName() == "ParticleField3DGaussianSplat"
    assert (UsdGeom.GetStageUpAxis(stage), UsdGeom.GetStageMetersPerUnit(stage)) == ("Z", 1)
    assert Usd.ColorSpaceAPI(stage.GetDefaultPrim()).GetColorSpaceNameAttr().Get() == "srgb_rec709_display"
    assert stage.GetDefaultPrim().GetDocumentation().endswith(f"terms: {vehicle.model.terms}")
    field = UsdVol.ParticleField3DGaussianSplat(stage.GetDefaultPrim())
    means, scales, opacities, sh, (low, high) = (
        torch.tensor(np.array(field.GetPrim().GetAttribute(name).Get()))
        for name in ("positions", "scales", "opacities", "radiance:sphericalHarmonicsCoefficients", "extent")
    )
    wxyz = torch.tensor([[turn.real, *turn.imaginary] for turn in field.GetOrientationsAttr().Get()])
    harmonics = (field.GetRadianceSphericalHarmonicsDegreeAttr().Get() + 1) ** 2
    assert likeness(vehicle, Splats(means, wxyz, scales, opacities, sh.view(-1, harmonics, 3)), (X, Y, Z)) > 45
    margins = torch.cat([means.amin(0) - low, high - means.amax(0)])
    assert 0 < margins.min() <= margins.max() <= 3 * scales.max()


def test_nurec(vehicle, tmp_path):
    export({"0012: yes": vehicle, "other": needles(9)}, "nurec", tmp_path)
    assets = yaml.safe_load((tmp_path / "metadata.yaml").read_text())["assets"]
    assert set(assets) == {"0012: yes", "other"}
    entry = assets["0012: yes"]
    assert entry["cuboids_dims"] == [vehicle.length, vehicle.width, vehicle.height]
    splats = from_ply(tmp_path / entry["ply_file"])
    assert likeness(vehicle, splats, (X, Z, -Y), origin=Z * vehicle.height / 2, scale=1 / vehicle.length) > 45


def test_nurec_ids_stay_apart_when_cut_at_an_at_sign_and_used_as_folders(tmp_path):
    names = ["car@monday", "car@tuesday", "car", "car_monday", "fleet/7", ".."]
    export(dict.fromkeys(names, needles(9)), "nurec", tmp_path)
    ids = {name.split("@")[0] for name in yaml.safe_load((tmp_path / "metadata.yaml").read_text())["assets"]}
    assert len(ids) == len(names)
    assert all((tmp_path / name).resolve().parent == tmp_path for name in ids)


@pytest.mark.parametrize(("format", "name"), [("nurec", "assets"), ("usd", "car.usdc")])
def test_a_shadow_leaves_alone_the_extent_that_nurec_fits_to_a_cuboid(tmp_path, format, name):
    def means(shadow):
        export(red_car(), format, path := tmp_path / str(shadow) / name, shadow=shadow)
        if format == "nurec":
            return from_ply(next(path.rglob("*.ply"))).means
        stage = Usd.Stage.Open(str(path))
        return torch.tensor(np.array(stage.GetDefaultPrim().GetAttribute("positions").Get()))

    plain, shaded = means(False), means(True)
    assert len(shaded) > len(plain) + 500
    torch.testing.assert_close(shaded.aminmax(dim=0), plain.aminmax(dim=0), atol=0.005, rtol=0)


def test_hugsim(vehicle, tmp_path):
    export(vehicle, "hugsim", tmp_path)
    assert json.loads((tmp_path / "wlh.json").read_text()) == [vehicle.width, vehicle.length, vehicle.height]
    devices = set()
    parameters, _ = torch.load(tmp_path / "gs.pth", lambda storage, device: devices.add(device) or storage)
    assert devices == {"cuda:0"}
    _, means, diffuse, rest, classes, scales, wxyz, opacities, _ = parameters
    assert (rest.shape[1:], classes.shape[1], set(classes.argmax(1).tolist())) == ((15, 3), 20, {13})
    splats = Splats(means, wxyz, scales.exp(), opacities[:, 0].sigmoid(), torch.cat([diffuse, rest], 1))
    assert likeness(vehicle, splats, (X, -Z, Y), origin=0.3 * Z) > 45  # its scenarios' `height` is -0.3

    torch.save(means, tmp_path / "later.pth")
    assert torch.load(tmp_path / "later.pth").is_cpu


def test_a_wrong_turn_of_any_one_attribute_would_fail(tmp_path):
    vehicle = needles()
    export(vehicle, "supersplat", tmp_path / "car.ply")
    splats = from_ply(tmp_path / "car.ply")
    for name in ("means", "wxyz", "sh"):
        assert likeness(vehicle, replace(splats, **{name: getattr(vehicle.splats, name)}), (-Y, -Z, X)) < 30
    assert likeness(vehicle, splats, (Y, -Z, X)) < 30


def test_the_shadow_darkens_the_ground_under_the_car(vehicle, tmp_path):
    export(vehicle, "gltf", tmp_path / "car.glb", shadow=True)
    shadow = from_glb(tmp_path / "car.glb")[len(vehicle.splats) :]
    assert shadow.means[:, 1].abs().max() < 0.01
    assert shadow.colors.abs().max() < 1e-6
    assert shadow.opacities[shadow.means.norm(dim=1) < 0.5].min() > 0.1
