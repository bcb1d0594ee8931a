"""A ray-traced street, whose ground, sun and obstacles are known."""

import math
from dataclasses import dataclass, replace
from functools import cache

import torch
import torch.nn.functional as F
from PIL import Image

from tests.toys import toy_vehicle
from unposed3d.datasets.kitti.labels import Label, format_labels
from unposed3d.geometry import Cameras, colors_to_sh, rigid_matrix
from unposed3d.scene import Box, Frame, RealObject, Sun, Sweep, kitti_rows
from unposed3d.scene.world import kitti
from unposed3d.scene.world.scene import lens_matrix, mounted

LENS, WIDTH, HEIGHT = (360.0, 360.0, 312.0, 86.0), 624, 188
CAMERA_HEIGHT, LIDAR, LIDAR_RANGE = 1.65, (-0.27, 0.0, 1.73), 60.0
RIGHT_KERB, LEFT_KERB = -2.0, 5.4
ASPHALT, SHADE, BLUE_SKY, GREY_SKY = 0.55, (0.35, 0.38, 0.45), (0.5, 0.7, 0.98), (0.9, 0.9, 0.9)
PAVEMENTS = (Box((40, RIGHT_KERB - 4, 0), (100, 8, 0.13), 0), Box((40, LEFT_KERB + 4, 0), (100, 8, 0.13), 0))


@cache
def red_car():
    car = toy_vehicle()
    colors = 0.3 * car.splats.colors + torch.tensor([0.6, 0.0, 0.0])
    return replace(car, splats=replace(car.splats, sh=colors_to_sh(colors)))


def is_red(pixels):
    return pixels[0].int() - pixels[1].int() > 60


@dataclass(frozen=True)
class Street:
    solids: tuple = ()
    objects: tuple = ()  # labelled boxes
    sun: Sun | None = None
    slope: tuple = (0.0, 0.0)

    def trace(self, origin, rays):
        """The distance along each ray, and whether it ends on the ground."""
        normal = torch.tensor([-self.slope[0], -self.slope[1], 1])
        to_ground = -(origin @ normal) / (rays @ normal)
        nearest = to_ground = to_ground.where(to_ground > 0, math.inf)
        for box in (*self.solids, *self.objects):
            near, far = box.crossing(origin, rays)
            nearest = nearest.where((near > far) | (near > nearest), near)
        return nearest, nearest == to_ground

    def in_shade(self, points):
        shaded = torch.zeros(points.shape[:-1], dtype=torch.bool)
        for box in (*self.solids, *self.objects):
            local, sun = box.local(points + 0.01 * self.sun.direction), self.sun.direction @ box.pose[:3, :3] + 1e-9
            size = torch.tensor(box.size)
            ends = torch.stack([(size * torch.tensor(end) - local) / sun for end in ((-0.5, -0.5, 0), (0.5, 0.5, 1))])
            shaded |= ends.amin(0).amax(-1).clamp_min(0) < ends.amax(0).amin(-1)
        return shaded

    def sweep(self):
        """Ring by ring, without the rays that meet nothing in range."""
        up, around = torch.meshgrid(
            torch.arange(2, -20, -0.42).deg2rad(), torch.arange(-45, 45, 0.25).deg2rad(), indexing="ij"
        )
        rays = F.normalize(torch.stack([around.cos(), around.sin(), up.tan()], -1).flatten(0, 1))
        distance = self.trace(torch.tensor(LIDAR), rays)[0]
        rows = F.pad(rays * distance[:, None], (0, 1), value=0.3)[distance < LIDAR_RANGE]
        rows[0, 3] = 1.0
        return Sweep(rows, rigid_matrix(torch.eye(3), torch.tensor(LIDAR)))

    def frame(self, lidar=False, depth=False, distortion=None, name="street"):
        camera = Cameras(mounted(CAMERA_HEIGHT, 0), lens_matrix(LENS), WIDTH, HEIGHT)
        blank = Frame.blank(name, camera, distortion)
        rays = blank.rays(blank.window)
        distance, on_ground = self.trace(blank.eye, rays)
        points = blank.eye + rays * distance.clamp_max(1e4)[..., None]
        colors = torch.where(on_ground | (points[..., 2] < 0.14), ASPHALT, 0.8)[..., None].expand(-1, -1, 3)
        if self.sun:
            colors = colors.where(~self.in_shade(points)[..., None], colors * torch.tensor(SHADE))
        colors = colors.where(distance.isfinite()[..., None], torch.tensor(BLUE_SKY if self.sun else GREY_SKY))
        return replace(
            blank,
            image=(255 * colors).round().byte().permute(2, 0, 1).contiguous(),
            sweep=self.sweep() if lidar else None,
            depth=(distance * blank.camera_rays(blank.window)[..., 2]).nan_to_num(0, 0, 0) if depth else None,
            objects=tuple(RealObject("Car", box) for box in self.objects),
        )

    def write_kitti(self, folder, name, suffix="png"):
        frame, to_rectified = self.frame(lidar=True), kitti.to_world().inverse()
        for kind in ("image_2", "calib", "label_2", "velodyne"):
            (folder / kind).mkdir(parents=True, exist_ok=True)
        Image.fromarray(frame.image.permute(1, 2, 0).numpy()).save(folder / "image_2" / f"{name}.{suffix}")
        frame.sweep.rows.numpy().tofile(folder / "velodyne" / f"{name}.bin")
        fx, fy, cx, cy = LENS
        rows = dict.fromkeys(("P0", "P1", "P2", "P3"), (fx, 0, cx - 0.5, 0, 0, fy, cy - 0.5, 0, 0, 0, 1, 0))
        rows["R0_rect"] = torch.eye(3).flatten().tolist()
        rows["Tr_velo_to_cam"] = (to_rectified @ frame.sweep.to_world)[:3].flatten().tolist()
        rows["Tr_imu_to_velo"] = torch.eye(4)[:3].flatten().tolist()
        text = "".join(f"{key}: {' '.join(f'{value:.12e}' for value in row)}\n" for key, row in rows.items())
        (folder / "calib" / f"{name}.txt").write_text(text + "\n")
        labels = [
            Label.at_pose(to_rectified @ box.pose, box.size, frame.window_of(box.corners)) for box in self.objects
        ]
        (folder / "label_2" / f"{name}.txt").write_text(format_labels([*labels, kitti_rows.dont_care((5, 5, 20, 20))]))
