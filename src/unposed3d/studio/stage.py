"""The 3D view: a car on a metre grid, among the cameras of its photos."""

from __future__ import annotations

import math
import threading
from dataclasses import replace

import numpy as np
import roma
import viser
from numpy.typing import NDArray

from unposed3d.asset import PhotoCamera, Vehicle
from unposed3d.asset.contact import shadow_splats
from unposed3d.geometry import Splats

ACCENT, GUIDE, INK = (37, 99, 235), (120, 170, 250), (71, 85, 105)
EYE, TARGET, FIELD_OF_VIEW = (5.4, -9.0, 3.4), (0.6, 0.0, 0.5), math.radians(36)
# viser drops splats under about half a pixel, so they are widened to that, in steps, as the viewer moves away.
LEAST_PIXELS, ZOOM_STEP = 0.5, 1.5
USUAL_PIXEL = 0.008  # metres


class Stage:
    def __init__(self, server: viser.ViserServer) -> None:
        self._scene, self._lock = server.scene, threading.Lock()
        self._shown: tuple[Splats, viser.GaussianSplatHandle] | None = None
        self._root = self._scene.add_frame("/car", show_axes=False)
        self._least_scale = _least_scale(USUAL_PIXEL)
        camera = server.initial_camera
        camera.position, camera.look_at, camera.fov = EYE, TARGET, FIELD_OF_VIEW
        self._scene.configure_environment_map(None)
        self._scene.add_grid(
            "/grid",
            infinite_grid=True,
            cell_size=1.0,
            cell_color=(190, 198, 210),
            section_size=5.0,
            section_color=(148, 163, 184),
            fade_distance=25.0,
            fade_from="origin",
            shadow_opacity=0.0,
            position=(0, 0, -0.03),  # or it would cut through the shadow's splats
        )

        @server.on_client_connect
        def _(client: viser.ClientHandle) -> None:
            client.camera.on_update(self._follow_zoom)
            self._follow_zoom(client.camera)

    def show(self, vehicle: Vehicle | None) -> None:
        with self._lock:
            self._root.remove()
            self._shown, self._root = None, self._scene.add_frame("/car", show_axes=False)
            if vehicle is None:
                return
            splats = Splats.concatenate([replace(vehicle.splats, sh=vehicle.splats.sh[:, :1]), shadow_splats(vehicle)])
            looks = splats.colors.clamp(0, 1).numpy(), splats.opacities[:, None].numpy()
            shapes = splats.means.numpy(), _covariances(splats, self._least_scale)
            self._shown = splats, self._scene.add_gaussian_splats("/car/splats", *shapes, *looks)
        tip = np.array([vehicle.length / 2 + 1, 0, 0])
        arrow = np.array([[tip, tip - end] for end in np.array([[0.7, 0, 0], [0.25, 0.2, 0], [0.25, -0.2, 0]])])
        self._scene.add_line_segments("/car/forward", arrow, INK, thickness=0.025)
        self._scene.add_label("/car/front", "front", position=tip - np.array([0, 0, 0.08]), anchor="top-center")
        for number, entry in enumerate(vehicle.cameras, 1):
            if not entry.left_out:
                self._add_camera(number, entry)

    def _add_camera(self, number: int, entry: PhotoCamera) -> None:
        camera = entry.camera
        position = camera.position.numpy()
        self._scene.add_camera_frustum(
            f"/car/camera-{number}",
            fov=2 * math.atan2(camera.height / 2, camera.focal[1]),
            aspect=camera.width / camera.height,
            scale=0.35,
            thickness=0.02,
            color=ACCENT,
            wxyz=roma.quat_xyzw_to_wxyz(roma.rotmat_to_unitquat(camera.rotation.T)).numpy(),
            position=position,
        )
        self._scene.add_label(f"/car/number-{number}", str(number), position=position, anchor="bottom-right")
        # Down to the ground and along it, so that a camera out of sight still shows its direction.
        foot = position * (1, 1, 0)
        guide = np.array([[position, foot], [foot, np.zeros(3)]])
        self._scene.add_line_segments(f"/car/guide-{number}", guide, GUIDE, thickness=0.012)

    def _follow_zoom(self, camera: viser.CameraHandle) -> None:
        focal = max(camera.image_height, 1) / 2 / math.tan(camera.fov / 2)
        least = _least_scale((math.hypot(*camera.position) + 1) / focal)
        with self._lock:
            if least != self._least_scale and self._shown:
                splats, handle = self._shown
                handle.covariances = _covariances(splats, least)
            self._least_scale = least


def _least_scale(pixel: float) -> float:
    """In metres, given how many a pixel spans at the car."""
    return ZOOM_STEP ** math.ceil(math.log(LEAST_PIXELS * pixel, ZOOM_STEP))


def _covariances(splats: Splats, least_scale: float) -> NDArray[np.float32]:
    axes = roma.unitquat_to_rotmat(roma.quat_wxyz_to_xyzw(splats.wxyz)) * splats.scales.clamp_min(least_scale)[:, None]
    return (axes @ axes.mT).numpy()
