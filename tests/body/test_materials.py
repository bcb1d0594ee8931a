import sys
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from tests.specimens import in_mixed_sizes, red_car
from tests.toys import camera_at
from unposed3d import InputError, Vehicle
from unposed3d.asset.lighting import materials_of, render_lit, with_materials
from unposed3d.body.lamps import Lamp
from unposed3d.body.materials import Material
from unposed3d.body.parts import Part
from unposed3d.editing import resize
from unposed3d.geometry import colors_to_sh

CAR = red_car()
X, Y, Z = CAR.splats.means.T
PAINTED = CAR.body.parts == Part.PAINT
DOOR = PAINTED & (X.abs() < 0.7) & (Y < -0.8) & (Z > 0.5) & (Z < 0.95)
SIDE_WINDOW = (CAR.body.parts == Part.GLASS) & ((X - 0.1).abs() < 0.15) & (Y < -0.5) & ((Z - 1.25).abs() < 0.07)


def recolored(colors):
    return replace(CAR, splats=replace(CAR.splats, sh=colors_to_sh(colors)))


def test_each_part_gets_its_material_and_each_lamp_its_job():
    materials = materials_of(CAR)
    assert (materials.kinds[DOOR] == Material.PAINT).all()
    assert (materials.coat[DOOR] == 1).all()
    assert materials.transmission[SIDE_WINDOW].min() > 0.3 > materials.transmission[Z < 1.05].max() == 0
    wheel = CAR.wheel_splats[0]
    reach = torch.hypot(X[wheel] - CAR.wheels[0].centre[0], Z[wheel] - CAR.wheels[0].radius) / CAR.wheels[0].radius
    assert (materials.kinds[wheel[reach > 0.9]] == Material.TYRE).all()
    assert (materials.kinds[wheel[(reach < 0.5) & (Y[wheel] > CAR.wheels[0].centre[1])]] == Material.RIM).all()
    places = {lamp: CAR.splats.means[materials.lamps == lamp] for lamp in Lamp}
    assert places[Lamp.HEAD][:, 0].min() > 1.5
    assert max(places[lamp][:, 0].max() for lamp in (Lamp.TAIL, Lamp.REVERSE)) < -1.5  # though none is labelled
    assert places[Lamp.LEFT_INDICATOR][:, 1].min() > 0.3 > -0.3 > places[Lamp.RIGHT_INDICATOR][:, 1].max()


def test_reflections_go_but_gaps_and_lettering_stay():
    gap, letter = (X - 0.5).abs() < 0.008, ((X + 0.4).abs() < 0.015) & ((Z - 0.62).abs() < 0.03)
    veil = 0.08 * ((Z - 0.75).abs() < 0.05) + 0.04 * (2 * X).sin()
    grey = torch.where(letter, 0.9, torch.where(gap, 0.05, 0.2 + veil))
    colors = torch.where(PAINTED[:, None], grey[:, None], CAR.splats.colors)
    trees = 0.3 + 0.15 * ((40 * X).sin() * (30 * Z).sin()).sign()
    materials = materials_of(recolored(torch.where((CAR.body.parts == Part.GLASS)[:, None], trees[:, None], colors)))
    plain = DOOR & ((X - 0.5).abs() > 0.03) & ((X + 0.4).abs() > 0.04)
    assert (materials.base_color[plain] - materials.paint_color).abs().max() < 1e-3
    assert materials.occlusion[plain].mean() > 0.97
    assert materials.occlusion[DOOR & gap].median() < 0.3
    assert materials.base_color[DOOR & letter].median() > 0.5
    assert materials.base_color[SIDE_WINDOW].std() < 1e-3


@pytest.mark.parametrize(("body", "roof"), [((0.85,) * 3, (0.1,) * 3), ((0.1, 0.4, 0.2), (0.9, 0.8, 0.1))])
def test_a_second_paint_is_flat_and_glossy_too(body, roof):
    colors = torch.where((Z > 1.3)[:, None], torch.tensor(roof) + 0.03 * (5 * X[:, None]).sin(), torch.tensor(body))
    materials = materials_of(recolored(torch.where(PAINTED[:, None], colors, CAR.splats.colors)))
    on_roof = PAINTED & (Z > 1.48)
    assert materials.coat[on_roof].min() > 0.99
    assert materials.paint[on_roof].max() < 0.01
    assert materials.base_color[on_roof].std(0).max() < 0.005
    assert (materials.base_color[on_roof].mean(0) - materials.paint_color).abs().max() > 0.4


@settings(max_examples=3)
@given(st.integers(0, 1000))
def test_any_parts_and_colours_give_sound_materials(seed):
    waves = (CAR.splats.means @ (3 * torch.randn(3, 9, generator=torch.Generator().manual_seed(seed)))).sin()
    car = replace(recolored(0.5 + waves[:, :3]), body=replace(CAR.body, parts=waves[:, 3:].argmax(1).byte()))
    materials = materials_of(car)
    for name in ("base_color", "roughness", "metal", "coat", "occlusion", "transmission", "paint"):
        assert -1e-4 < getattr(materials, name).min() <= getattr(materials, name).max() < 1 + 1e-4
    assert (materials.normals.norm(dim=1) - 1).abs().max() < 1e-4
    assert render_lit(car, camera_at(40, width=64, height=36)).color.isfinite().all()


def test_splats_of_mixed_sizes_give_the_same_materials():
    mixed = in_mixed_sizes(CAR)
    totals = []
    for car in (CAR, mixed):
        materials, areas = materials_of(car), car.splats.scales[:, :2].prod(1)
        totals.append(areas @ torch.stack([materials.paint, materials.transmission, materials.lamps > 0], 1))
    torch.testing.assert_close(*totals, rtol=0.08, atol=0)
    torch.testing.assert_close(materials_of(mixed).paint_color, materials_of(CAR).paint_color)


def test_materials_are_stored_under_a_version_and_older_assets_derive_them(tmp_path):
    with_materials(CAR).save(tmp_path / "new")
    CAR.save(tmp_path / "old")
    new, old = (Vehicle.load(tmp_path / name) for name in ("new", "old"))
    assert old.body.materials is None
    assert torch.equal(new.body.materials.lamps, materials_of(CAR).lamps)
    assert (new.body.materials.base_color - materials_of(old).base_color).abs().mean() < 1e-3

    path = tmp_path / "new/body.safetensors"
    tensors = {name: values.clone() for name, values in load_file(path).items()}
    save_file(tensors | {"materials.version": torch.tensor(2)}, path)
    with pytest.raises(InputError, match="upgrade"):
        Vehicle.load(tmp_path / "new")
    save_file(tensors | {"materials.metal": torch.zeros(3)}, path)
    with pytest.raises(InputError, match="metal"):
        Vehicle.load(tmp_path / "new")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_body_loads_from_a_folder_with_a_latin_1_name(tmp_path):
    CAR.save(tmp_path / "caf\udce9")
    assert Vehicle.load(tmp_path / "caf\udce9").body


def test_stretching_turns_the_stored_normals():
    car = with_materials(CAR)
    taller = resize(car, (car.length, car.width, 1.3 * car.height))
    assert (
        taller.body.materials.normals[SIDE_WINDOW, 2].mean() < 0.9 * car.body.materials.normals[SIDE_WINDOW, 2].mean()
    )
