import pytest
import torch
import torch.nn.functional as F

from tests.toys import blotches
from unposed3d.body import Surface, template
from unposed3d.body.parts import Part
from unposed3d.body.plates import plate_area
from unposed3d.body.surface import SHELL, WHEELS
from unposed3d.reconstruction.appearance.evidence import Evidence
from unposed3d.reconstruction.appearance.plates import redraw_plates

SURFACE = Surface.of(template())
POINTS = SURFACE.points.movedim(-1, 0)
BLUE = torch.tensor([0.1, 0.2, 0.7]).view(3, 1, 1)


def redrawn(writing, odds, keep=False):
    """A blue car with blotches where `writing` is, all of it well seen."""
    texture = BLUE.lerp(blotches(), writing)
    texture[WHEELS] = 0
    parts = F.one_hot(torch.tensor(Part.PAINT), len(Part)).view(-1, 1, 1) * (1 - odds)
    parts[Part.PLATE] = odds
    seen = Evidence(texture, torch.ones_like(texture[:, :1]))
    return texture, *redraw_plates(SURFACE, texture, parts, odds, seen, 1.0, keep)


@pytest.mark.parametrize("size", [(0.31, 0.155), (0.52, 0.11)], ids=["American", "European"])
def test_a_plate_becomes_a_plain_one_of_its_size(size):
    plate = plate_area(POINTS, -1, 0.7, size)
    _, texture, parts, wiped = redrawn(plate, 0.9 * plate)
    _, y, z = POINTS[:, parts.argmax(0) == Part.PLATE]
    assert [2 * y.max(), z.max() - z.min(), z.median()] == pytest.approx([*size, 0.7], abs=0.035)
    assert texture[..., plate_area(POINTS, -1, 0.7, (size[0] - 0.06, 0.07)) > 0].std() < 1e-4
    assert wiped[0, plate > 0].all()


def test_a_faint_suspicion_is_painted_over_and_gets_no_plate():
    patch = (plate_area(POINTS, -1, 0.7, (0.4, 0.15)) > 0) & (SURFACE.normals[..., 0] < -0.5)
    _, texture, parts, _ = redrawn(patch.float(), 0.32 * patch)
    assert (texture - BLUE)[SHELL].abs().max() < 0.01
    assert (parts.argmax(0) == Part.PAINT).all()


def test_a_bonnet_is_never_a_plate():
    bonnet = ((POINTS[0] > 1.2) & (SURFACE.normals[..., 2] > 0.93)).float()
    before, after, _, _ = redrawn(bonnet, bonnet)
    assert torch.equal(before, after)


def test_a_kept_plate_is_as_photographed():
    plate = plate_area(POINTS, 1, 0.5, (0.44, 0.14))
    before, after, _, wiped = redrawn(plate, plate, keep=True)
    torch.testing.assert_close(before, after)
    assert not wiped.any()
