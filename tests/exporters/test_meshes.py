import math
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from scenariogeneration import xosc

from tests.mesh_likeness import compare_mesh
from tests.outsiders import gltf_faults
from tests.specimens import red_car
from unposed3d.exporters import export

WHEELS = ["wheel_front_left", "wheel_front_right", "wheel_rear_left", "wheel_rear_right"]
FROM_GLTF = [2, 0, 1]
ODD_NAME = 'a <b> & "c" ü'


@pytest.fixture(scope="module")
def car():
    return red_car()


@pytest.fixture(scope="module")
def glb(car, tmp_path_factory):
    export(car, "mesh", path := tmp_path_factory.mktemp("mesh") / "car.glb", shadow=True)
    return path


@pytest.fixture(scope="module")
def nodes(glb):
    return {mesh.metadata["node"]: mesh for mesh in trimesh.load(glb).dump()}


def welded(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces)


def assert_looks_like(car, meshes, to_vehicle_frame):
    corners = np.concatenate([to_vehicle_frame(mesh.triangles) for mesh in meshes])
    uv = np.concatenate([mesh.visual.uv[mesh.faces] for mesh in meshes]) * [1, -1] + [0, 1]
    material = meshes[0].visual.material
    texture = np.array(getattr(material, "baseColorTexture", None) or material.image).transpose(2, 0, 1) / 255
    overlaps, likenesses = compare_mesh(car, *(torch.tensor(values).float() for values in (corners, uv, texture)))
    assert overlaps.min() > 0.97
    assert likenesses.min() > 22


def test_the_mesh_is_valid_gltf(glb):
    assert gltf_faults(glb) == []


def test_the_mesh_is_closed_light_and_metric(car, nodes):
    assert set(nodes) == {"body", *WHEELS, "collision_hull", "shadow"}
    assert sum(len(mesh.faces) for mesh in nodes.values()) <= 20_000
    assert all(welded(nodes[name]).is_volume for name in ("body", *WHEELS))
    low, high = nodes["body"].bounds[:, FROM_GLTF]
    assert (low[0], high[0], high[2]) == pytest.approx((-car.length / 2, car.length / 2, car.height), abs=0.02)
    assert nodes[WHEELS[0]].bounds[0, 1] == pytest.approx(0, abs=1e-4)


def test_the_mesh_looks_like_the_splats(car, nodes):
    assert_looks_like(car, [nodes[name] for name in ("body", *WHEELS)], lambda points: points[..., FROM_GLTF])


def test_the_hull_is_convex_tight_and_holds_the_car(nodes):
    hull, car = welded(nodes["collision_hull"]), trimesh.util.concatenate([welded(nodes[n]) for n in ("body", *WHEELS)])
    exact = car.convex_hull
    assert hull.is_convex
    assert len(hull.faces) <= 255
    assert trimesh.PointCloud([*hull.vertices, *exact.vertices]).convex_hull.volume < 1.001 * hull.volume
    assert hull.volume < 1.05 * exact.volume


def test_the_shadow_is_black_under_any_light(nodes):
    material = nodes["shadow"].visual.material
    assert (*material.baseColorFactor[:3], material.metallicFactor, material.alphaMode) == (0, 0, 0, 1, "BLEND")


def test_an_obj_s_shadow_has_its_opacity_in_every_channel(car, tmp_path):
    export(car, "openscenario", tmp_path, shadow=True)
    assert "Kd 0 0 0\nKs 0 0 0\nmap_d vehicle.shadow.png" in (tmp_path / "vehicle.mtl").read_text()
    with Image.open(tmp_path / "vehicle.shadow.png") as image:
        assert all(low == 0 and high > 200 for low, high in image.getextrema())


def test_wheel_nodes_turn_about_their_axles(car, tmp_path):
    export(car, "mesh", tmp_path / "car.glb", spin=1.0, steer=0.3)
    scene = trimesh.load(tmp_path / "car.glb")
    for name, wheel, steer in zip(WHEELS, car.wheels, (0.3, 0.3, 0, 0), strict=True):
        pose, geometry = scene.graph[name]
        assert pose[:3, 3][FROM_GLTF] == pytest.approx(wheel.centre, abs=1e-5)
        assert pose[:3, 0][FROM_GLTF] == pytest.approx([-math.sin(steer), math.cos(steer), 0], abs=1e-5)
        half = np.array([wheel.width / 2, wheel.radius, wheel.radius])
        assert scene.geometry[geometry].bounds == pytest.approx(np.stack([-half, half]), abs=1e-4)


def test_openscenario(car, tmp_path):
    export({ODD_NAME: car, "small": car.with_length(3.5)}, "openscenario", tmp_path)
    entry, small = (
        xosc.CatalogReader(xosc.CatalogReference("VehicleCatalog", name), str(tmp_path)) for name in (ODD_NAME, "small")
    )
    assert xosc.validate_schema(ElementTree.parse(tmp_path / "VehicleCatalog.xosc"))
    assert small.boundingbox.boundingbox.length == 3.5
    front, rear = entry.axles.frontaxle, entry.axles.rearaxle
    assert (rear.xpos, front.xpos, front.track_width) == pytest.approx((0, car.wheelbase, car.track), abs=1e-3)
    assert (front.wheeldia, front.zpos) == pytest.approx((0.67, 0.335), abs=1e-3)
    centre = np.array([entry.boundingbox.center.x, 0, 0])
    assert centre[0] == pytest.approx(1.35)
    assert_looks_like(car, trimesh.load_scene(tmp_path / entry.model3d).dump(), lambda points: points - centre)


@pytest.mark.skipif(not shutil.which("osgconv"), reason="needs OpenSceneGraph's osgconv")
def test_openscenegraph_reads_the_esmini_model(car, tmp_path):
    export({"my car": car}, "esmini", tmp_path, shadow=True)
    entry = xosc.CatalogReader(xosc.CatalogReference("VehicleCatalog", "my car"), str(tmp_path))
    for converted in ("back.osgt", "back.obj"):
        command = [shutil.which("osgconv"), tmp_path / entry.model3d, tmp_path / converted]
        subprocess.run(command, check=True, capture_output=True, env={"OSG_OPTIMIZER": "OFF"})
    scene = (tmp_path / "back.osgt").read_text()
    assert all(f'Name "wheel_{corner}"' in scene for corner in ("fl", "fr", "rl", "rr"))
    assert "Size 1024 512 1" in scene  # it found the texture
    meshes = [mesh for mesh in trimesh.load_scene(tmp_path / "back.obj").dump() if len(mesh.faces) > 2]
    assert_looks_like(car, meshes, lambda points: points - [1.35, 0, 0])
