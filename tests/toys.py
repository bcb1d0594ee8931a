"""Cars and data sets that tests draw for themselves."""

import json

import torch

from unposed3d.asset import Body, ModelIdentity, PhotoCamera, Vehicle
from unposed3d.asset.viewing import to_image
from unposed3d.body import Surface, template, to_splats
from unposed3d.body.splatting import splat_parts
from unposed3d.body.surface import ATLAS_HEIGHT, ATLAS_WIDTH
from unposed3d.datasets.calibration import OPENGL_TO_OPENCV
from unposed3d.geometry import Cameras, intrinsic_matrix, orbit
from unposed3d.geometry.images import blur
from unposed3d.geometry.views import View
from unposed3d.render import render


def blotches(seed=0):
    """A symmetric texture with edges everywhere."""
    noise = torch.randn(3, ATLAS_HEIGHT, ATLAS_WIDTH, generator=torch.Generator().manual_seed(seed))
    return (0.5 + 0.3 * (40 * blur(noise, 4)).tanh()).expand(2, -1, -1, -1)


def camera_at(azimuth, elevation=6.0, distance=7.0, width=640, height=360):
    angles = torch.tensor([azimuth, elevation], dtype=torch.float32).deg2rad()
    pose = orbit(*angles, distance, torch.tensor([0, 0, 0.7]))
    lens = intrinsic_matrix(torch.full((2,), 1.05 * width), torch.tensor([width, height]) / 2)
    return Cameras(pose, lens, width, height)


def photograph(splats, camera):
    drawn = render(splats, camera, background=0.7)
    return View(drawn.color.clamp(0, 1), (drawn.alpha > 0.5).float(), camera)


def toy_vehicle():
    shape = template()
    surface = Surface.of(shape)
    splats = to_splats(surface, blotches())
    parts = splat_parts(surface, torch.zeros(ATLAS_HEIGHT, ATLAS_WIDTH, dtype=torch.long), len(splats))
    cameras = (PhotoCamera.of("<a&b> ü.jpg", camera_at(40)),)
    identity = ModelIdentity("toy", "0" * 64, "none")
    return Vehicle(splats, *shape.size.tolist(), identity, cameras, ("a warning",), Body(shape, parts))


def write_posed_car(folder, splats, size, views):
    folder.mkdir(parents=True)
    frames = []
    for number in range(views):
        view = photograph(splats, camera_at(25 + 360 * number / views))
        to_image(view.image).save(folder / f"{number}.png")
        to_image(view.mask.expand(3, -1, -1)).save(folder / f"{number}.mask.png")
        to_world = (view.camera.world_to_camera.inverse() @ OPENGL_TO_OPENCV).tolist()
        frames.append({"file_path": f"{number}.png", "mask_path": f"{number}.mask.png", "transform_matrix": to_world})
    camera = view.camera
    lens = dict(
        zip(("fl_x", "fl_y", "cx", "cy"), [*camera.focal.tolist(), *camera.principal_point.tolist()], strict=True)
    )
    vehicle = dict(zip(("length", "width", "height"), size, strict=True))
    record = {"w": camera.width, "h": camera.height, **lens, "vehicle": vehicle, "frames": frames}
    (folder / "transforms.json").write_text(json.dumps(record))
