import json
import math
import re
import shutil
import subprocess
from io import BytesIO
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from pxr import Usd, UsdGeom, UsdPhysics, UsdShade, UsdUtils
from scenariogeneration import xosc
from scipy.spatial import KDTree
from trimesh.visual.color import uv_to_color

from tests.mesh_likeness import compare_mesh
from tests.outsiders import gltf_faults
from tests.specimens import red_car
from unposed3d import InputError
from unposed3d.asset.lighting import materials_of
from unposed3d.exporters import export
from unposed3d.geometry.color import to_srgb
from unposed3d.splatfiles import read_splats

WHEELS = ["wheel_front_left", "wheel_front_right", "wheel_rear_left", "wheel_rear_right"]
FROM_GLTF = [2, 0, 1]
ODD_NAME = 'a <b> & "c" ü'


@pytest.fixture(scope="module")
def car():
    return red_car()


@pytest.fixture(scope="module")
def glb(car, tmp_path_factory):
    export(car, "mesh", path := tmp_path_factory.mktemp("mesh") / "car.glb", shadow=True, lamps=["brake"])
    return path


@pytest.fixture(scope="module")
def document(glb):
    data = glb.read_bytes()
    return json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")])


def pieces_in(glb, scene):
    """As trimesh reads that scene: each piece, by its mesh's name and its material's."""
    pieces = trimesh.load(BytesIO(glb.read_bytes().replace(b'"scene": 0', b'"scene": %d' % scene)), "glb")
    placed = (
        pieces.graph[node]
        for node in pieces.graph.nodes_geometry
        if node in pieces.graph.transforms.successors("world")
    )
    meshes = {name: pieces.geometry[name].copy().apply_transform(pose) for pose, name in placed}
    return {(re.sub(r"(_LOD\d)?(_\d+)?$", "", name), mesh.visual.material.name): mesh for name, mesh in meshes.items()}


@pytest.fixture(scope="module")
def pieces(glb):
    return pieces_in(glb, 0)


def solid(pieces, name):
    return welded(trimesh.util.concatenate([welded(mesh) for (node, _), mesh in pieces.items() if node == name]))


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


def test_the_mesh_is_closed_light_and_metric(car, pieces, document):
    assert {node for node, _ in pieces} == {"body", "cabin", *WHEELS, "shadow"}
    assert sum(len(mesh.faces) for (node, _), mesh in pieces.items() if node != "cabin") <= 20_000
    assert all(solid(pieces, name).is_volume for name in ("body", *WHEELS))
    low, high = solid(pieces, "body").bounds[:, FROM_GLTF]
    assert (low[0], high[0], high[2]) == pytest.approx((-car.length / 2, car.length / 2, car.height), abs=0.02)
    assert solid(pieces, WHEELS[0]).bounds[0, 1] == pytest.approx(0, abs=1e-4)
    assert car.model.terms in document["asset"]["copyright"]


def test_each_level_of_detail_is_a_lighter_closed_car(glb, pieces):
    bodies = [solid(level, "body") for level in (pieces, pieces_in(glb, 1), pieces_in(glb, 2))]
    for finer, coarser in pairwise(bodies):
        assert coarser.is_volume
        assert len(coarser.faces) < len(finer.faces) / 2
        assert coarser.volume == pytest.approx(finer.volume, rel=0.03)


def test_glass_is_clear_paint_is_coated_and_only_the_brake_lamps_shine(car, pieces, document):
    materials = {material["name"]: material for material in document["materials"]}
    assert materials["glass"]["alphaMode"] == "BLEND"
    assert "KHR_materials_clearcoat" in materials["paint"]["extensions"]
    assert [name for name, material in materials.items() if any(material.get("emissiveFactor", []))] == ["lamp_tail"]
    low, high = pieces["body", "glass"].bounds[:, 1]
    assert 1.05 < low < 1.15 < 1.35 < high < car.height - 0.05
    assert pieces["body", "lamp_tail"].bounds[1, 2] < -1.5 < 1.5 < pieces["body", "lamp_head"].bounds[0, 2]
    assert pieces["body", "lamp_left_indicator"].bounds[0, 0] > 0
    assert pieces["cabin", "seats"].bounds[1, 1] < car.height - 0.1


def test_the_textures_give_the_splats_base_colours_and_normals(car, pieces):
    mesh, materials = pieces["body", "paint"], materials_of(car)
    points, normals = (values[mesh.faces].mean(1)[:, FROM_GLTF] for values in (mesh.vertices, mesh.vertex_normals))
    on_doors = (np.abs(points[:, 0]) < 0.8) & (np.abs(points[:, 1]) > 0.8) & (np.abs(points[:, 2] - 0.7) < 0.3)
    nearest = KDTree(car.splats.means).query(points[on_doors])[1]
    uv, material = mesh.visual.uv[mesh.faces].mean(1)[on_doors], mesh.visual.material
    colors, bumps = (
        uv_to_color(uv, image)[:, :3] / 255 for image in (material.baseColorTexture, material.normalTexture)
    )
    errors = np.abs(colors - to_srgb(materials.base_color[nearest]).numpy()).max(1)
    assert np.quantile(errors, 0.85) < 0.02
    assert (colors[:, 1] > 0.5).sum() > 20  # the green patch
    rise = normals[on_doors, 2] + 2 * bumps[:, 1] - 1
    assert np.median(np.abs(rise - materials.normals[nearest, 2].numpy())) < 0.015


def test_the_hull_is_convex_tight_off_the_ground_and_in_no_picture(glb, pieces):
    hull, exact = solid(pieces_in(glb, 3), "collision_hull"), solid(pieces, "body").convex_hull
    assert hull.is_convex
    assert len(hull.faces) <= 255
    assert trimesh.PointCloud([*hull.vertices, *exact.vertices]).convex_hull.volume < 1.001 * hull.volume
    assert hull.volume < 1.05 * exact.volume
    assert hull.bounds[0, 1] > 0.1


def test_the_shadow_is_black_under_any_light(pieces):
    material = pieces["shadow", "shadow"].visual.material
    assert (*material.baseColorFactor[:3], material.metallicFactor, material.alphaMode) == (0, 0, 0, 1, "BLEND")


def test_the_usd_mesh_has_levels_materials_pivots_and_a_hidden_collider(car, tmp_path):
    export(car, "usd-mesh", path := tmp_path / "car.usdz", shadow=True, steer=0.3, lamps=["head"])
    stage = Usd.Stage.Open(str(path))
    assert UsdUtils.ComputeAllDependencies(str(path))[2] == []
    levels, counts = stage.GetDefaultPrim().GetVariantSet("lod"), []
    assert levels.GetVariantSelection() == "LOD0"
    for level in ("LOD2", "LOD1", "LOD0"):
        levels.SetVariantSelection(level)
        paint = UsdGeom.Mesh.Get(stage, "/Vehicle/Vehicle_Base/paint")
        counts.append(paint.GetFaceCount())
    assert 1000 < counts[0] < counts[1] < counts[2]
    surface = UsdShade.MaterialBindingAPI(paint).ComputeBoundMaterial()[0].ComputeSurfaceSource()[0]
    assert surface.GetInput("clearcoat").HasConnectedSource()
    scales = [
        stage.GetAttributeAtPath(f"/Vehicle/Looks/lamp_{job}/glow.inputs:scale").Get() for job in ("head", "tail")
    ]
    assert scales[0][0] > 1 > scales[1][0] == 0
    pose = np.array(UsdGeom.Mesh.Get(stage, "/Vehicle/Vehicle_Base/Wheel_Front_Left").GetLocalTransformation())
    assert pose[3, :3] == pytest.approx(car.wheels[0].centre, abs=1e-5)
    assert pose[1, :3] == pytest.approx([-math.sin(0.3), math.cos(0.3), 0], abs=1e-5)
    hull = UsdGeom.Mesh.Get(stage, "/Vehicle/collision_hull")
    assert (hull.ComputePurpose(), hull.GetPrim().HasAPI(UsdPhysics.CollisionAPI)) == ("guide", True)


def test_a_light_is_baked_with_harmonics_only_where_they_turn(car, tmp_path):
    export(car, "supersplat", tmp_path / "car.ply", light="sunset")
    export(car, "nurec", tmp_path / "nurec", light="sunset")
    turning, still = (read_splats(path) for path in (tmp_path / "car.ply", *tmp_path.rglob("gaussians.ply")))
    assert (turning.sh_degree, still.sh_degree) == (2, 0)
    assert (still.colors - car.splats.colors).abs().mean() > 0.03
    with pytest.raises(InputError, match="engine's light"):
        export(car, "mesh", tmp_path / "car.glb", light="day")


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
        assert scene.graph[name.title()][0] == pytest.approx(pose)  # its pivot, by CARLA's name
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
