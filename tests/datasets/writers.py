"""Small data sets in other people's layouts. Each is written from its own conventions, not with our readers' code."""

import json
import math
import struct

import numpy as np
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from unposed3d.asset.viewing import to_image


def save(path, view=None, size=(64, 36)):
    path.parent.mkdir(parents=True, exist_ok=True)
    (to_image(view.image) if view else Image.new("RGB", size, "grey")).save(path)
    return path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text))
    return path


def wxyz(rotation):
    return np.roll(Rotation.from_matrix(np.asarray(rotation, float)).as_quat(), 1).tolist()


def write_kitti_calibration(path, focal=700, centre=(319.5, 179.5), tracking=False):
    turn, lidar = ("R_rect", "Tr_velo_cam") if tracking else ("R0_rect:", "Tr_velo_to_cam:")
    projection = f"{focal} 0 {centre[0]} {0.06 * focal} 0 {focal} {centre[1]} 0 0 0 1 0"
    return write(path, f"P2: {projection}\n{turn} 1 0 0 0 1 0 0 0 1\n{lidar} 0 -1 0 0 0 0 -1 -0.1 1 0 0 -0.3\n")


def write_3drealcar(folder, views, points, to_scan):
    """As its toolkit does: images name 3D points that don't exist, and the tracks name images that don't."""
    root = folder / "colmap_processed/pcd_rescale"
    model, camera = root / "sparse/0", views[0].camera
    for path in (model, root / "masks/sam"):
        path.mkdir(parents=True)
    lens = (*camera.focal.tolist(), *camera.principal_point.tolist())
    (model / "cameras.bin").write_bytes(struct.pack("<QiiQQ4d", 1, 1, 1, camera.width, camera.height, *lens))
    images = struct.pack("<Q", len(views))
    for number, view in enumerate(views):
        name, pose = f"frame_{number:05}", view.camera.world_to_camera @ to_scan.inverse()
        save(root / f"images/{name}.jpg", view)
        np.save(root / f"masks/sam/{name}.npy", view.mask.numpy() > 0.5)
        images += struct.pack("<i7di", number + 1, *wxyz(pose[:3, :3]), *pose[:3, 3].tolist(), 1)
        images += f"{name}.jpg\0".encode() + struct.pack("<Qddqddq", 2, 5, 5, 0, 6, 6, 7)
    (model / "images.bin").write_bytes(images)
    (model / "points3D.bin").write_bytes(struct.pack("<QQ3d3BdQii", 1, 99, 0, 0, 0, 0, 0, 0, 0, 1, 500, 500))
    cloud = points @ to_scan[:3, :3].T + to_scan[:3, 3]
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(cloud)}\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz") + "end_header\n"
    (model / "points3D.ply").write_bytes(header.encode() + cloud.contiguous().numpy().tobytes())
    write(model / "meta.json", {"bbox": torch.cat(cloud.aminmax(dim=0)).tolist()})


def write_nuscenes(root):
    """A camera 1.5 m up looks north. Ten metres on, a car crosses to the east beside a pedestrian."""

    def heading(degrees):
        return [math.cos(math.radians(degrees) / 2), 0, 0, math.sin(math.radians(degrees) / 2)]

    lens = [[1000, 0, 799.5], [0, 1000, 449.5], [0, 0, 1]]
    photo = {"sample_token": "s", "ego_pose_token": "e", "timestamp": 1, "width": 1600, "height": 900}
    box = {"sample_token": "s", "size": [2, 4, 1.6], "rotation": heading(0), "visibility_token": "3"}
    mount = {"translation": [0, 0, 1.5], "rotation": [0.5, -0.5, 0.5, -0.5]}
    tables = {
        "category": [{"token": "c", "name": "vehicle.car"}, {"token": "p", "name": "human.pedestrian.adult"}],
        "instance": [{"token": name, "category_token": name[0]} for name in ("crossing", "chasing", "person")],
        "calibrated_sensor": [
            {"token": "camera", "camera_intrinsic": lens, **mount},
            {"token": "lidar", "camera_intrinsic": [], **mount},
        ],
        "ego_pose": [{"token": "e", "translation": [500_000, 4_000_000, 0], "rotation": heading(90)}],
        "sample_data": [
            {"token": name, "filename": name, "is_key_frame": key, "calibrated_sensor_token": sensor, **photo}
            for name, key, sensor in (("a.jpg", True, "camera"), ("b.jpg", False, "camera"), ("c.bin", True, "lidar"))
        ],
        "sample_annotation": [
            {"token": name, "instance_token": name, "translation": [500_000, 4_000_000 + ahead, 0.8], **box}
            for name, ahead in (("crossing", 10.1), ("chasing", -10), ("person", 12))
        ],
    }
    for name, records in tables.items():
        write(root / f"v1.0-mini/{name}.json", records)
