import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.mesh_likeness import draw_mesh
from tests.specimens import RIM_SAG, in_mixed_sizes, needles, red_car
from unposed3d.body import Shape, template
from unposed3d.body.parts import Part
from unposed3d.body.rims import find_centre
from unposed3d.body.space import bending_modes, piece_modes
from unposed3d.geometry import Cameras, intrinsic_matrix, look_at
from unposed3d.meshing import build_mesh, closed_surface
from unposed3d.meshing.baking import bake_texture
from unposed3d.meshing.solids import COARSE, FINE, body_solid


def solid(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces)


@settings(max_examples=6)
@given(st.integers(0, 1000))
def test_any_shape_gives_a_closed_body_within_the_budget(seed):
    torch.manual_seed(seed)
    modes = torch.cat([bending_modes(template(), 0.06), piece_modes(0.05)])
    body = body_solid(Shape(template().vector + torch.randn(len(modes)) @ modes), FINE)
    assert solid(body).is_volume
    assert len(body.faces) < 17_500  # the wheels and the hull take the rest
    agreement = (body.normals[body.faces].mean(1).numpy() * solid(body).face_normals).sum(1)
    assert np.average(agreement, weights=solid(body).area_faces) > 0.98


@pytest.mark.parametrize("detail", [FINE, COARSE])
@pytest.mark.parametrize("shift", [(0, 0.12, 0.05), (0.1, 0, 0.2)])
def test_a_mirror_that_misses_the_door_is_joined_to_it(detail, shift):
    shape = Shape(template().vector.clone())
    shape.mirror[0] += torch.tensor(shift)
    body = solid(body_solid(shape, detail))
    assert body.is_volume
    assert body.body_count == 1


def test_the_closed_surface_knows_glass_and_wheels():
    car = red_car()
    surface = closed_surface(car)
    assert solid(surface).is_volume
    centres = surface.vertices[surface.faces].mean(1)
    heights = centres[:, 2]
    assert (surface.parts[(heights > 1.2) & (heights < 1.35)] == Part.GLASS).all()
    assert (surface.parts[(heights < 1.0) | (heights > 1.45)] != Part.GLASS).all()
    assert (surface.parts[heights < 0.1] == Part.WHEEL).all()
    body = surface.vertices[surface.faces[surface.parts != Part.WHEEL]]
    assert not any(wheel.holds(body).any() for wheel in car.wheels)


def test_a_vehicle_without_a_body_gets_a_hull():
    vehicle = needles()
    hull = solid(closed_surface(vehicle))
    assert hull.is_volume
    assert hull.extents == pytest.approx([vehicle.length, vehicle.width, vehicle.height], rel=0.03)


def test_splats_of_mixed_sizes_bake_to_the_same_texture():
    car = red_car()
    even, mixed = (bake_texture(each, car.body.shape) for each in (car, in_mixed_sizes(car)))
    assert (even - mixed).abs().mean() < 0.005


def test_a_sagging_rim_is_baked_onto_the_axle():
    mesh = build_mesh(red_car())
    texture = torch.tensor(np.array(mesh.texture)).permute(2, 0, 1) / 255
    for wheel, triangles in mesh.wheels.items():
        pose = look_at(torch.tensor([0.0, 30 * np.sign(wheel.centre[1]), 0]).float(), torch.zeros(3))
        camera = Cameras(
            pose, intrinsic_matrix(torch.full((2,), 30 * 32 / wheel.radius), torch.full((2,), 32.0)), 64, 64
        )
        picture, mask = draw_mesh(triangles.vertices[triangles.faces], triangles.uv[triangles.faces], texture, camera)
        assert find_centre(picture * mask).norm() < RIM_SAG / 5
