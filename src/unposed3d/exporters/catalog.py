"""An OpenSCENARIO 1.2 vehicle catalog. Its origin is on the ground under the middle of the rear axle."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from PIL import Image

from unposed3d.asset.category import Category
from unposed3d.asset.contact import contact_shadow, opacity_of
from unposed3d.exporters.request import ExportRequest, shadow_decal
from unposed3d.geometry.transform import Similarity
from unposed3d.meshing import Triangles, build_mesh

CATALOG_NAME = "VehicleCatalog"
VEHICLE_CATEGORIES = {Category.CAR: "car", Category.VAN: "van", Category.PICKUP: "car"}  # its `truck` is a lorry
# Photos don't show these, so they are an ordinary car's: in m/s, m/s² and radians.
PERFORMANCE = {"maxSpeed": 55.0, "maxAcceleration": 5.0, "maxDeceleration": 10.0}
MAX_STEERING = 0.6


@dataclass(frozen=True)
class Piece:
    """A part of a car's visual."""

    name: str
    triangles: Triangles  # with v upwards in the texture
    pose: Similarity
    texture: str  # a file beside the model
    is_shadow: bool = False


def write_catalog(
    cargoes: Iterable[ExportRequest], folder: Path, suffix: str, write_model: Callable[[list[Piece], Path], None]
) -> None:
    """The catalog, and beside it each car's textures and its model, which ends in `suffix`."""
    root = Element("OpenSCENARIO")
    date = datetime.now(UTC).isoformat(timespec="seconds")
    _add(root, "FileHeader", revMajor="1", revMinor="2", date=date, description="Vehicles", author="unposed3d")
    catalog = _add(root, "Catalog", name=CATALOG_NAME)
    for request in cargoes:
        model, kind = request.stem + suffix, VEHICLE_CATEGORIES[request.vehicle.category]
        write_model(_pieces(request, folder), folder / model)
        _describe(_add(catalog, "Vehicle", name=request.name, vehicleCategory=kind, model3d=model), request)
    indent(root)
    ElementTree(root).write(folder / f"{CATALOG_NAME}.xosc", "utf-8", xml_declaration=True)


def _pieces(request: ExportRequest, folder: Path) -> list[Piece]:
    car, to_rear_axle = build_mesh(request.vehicle), Similarity.shift(-request.vehicle.wheels[-1].centre[0], 0, 0)

    def saved(image: Image.Image, name: str) -> str:
        image.save(folder / name, compress_level=3)
        return name

    def piece(name: str, triangles: Triangles, pose: Similarity, texture: str) -> Piece:
        upwards = replace(triangles, uv=triangles.uv_upwards)
        return Piece(name, upwards, to_rear_axle @ pose, texture, is_shadow=name == "shadow")

    paint = saved(car.texture, f"{request.stem}.png")
    pieces = [piece("body", car.body, Similarity(), paint)]
    for wheel, triangles in car.wheels.items():
        pieces.append(piece(f"wheel_{wheel.name}", triangles, wheel.pose(request.spin, request.steer), paint))
    if request.shadow:
        shadow = contact_shadow(request.vehicle)
        rectangle, image = shadow_decal(shadow, opacity_of(shadow.values))
        pieces.append(piece("shadow", rectangle, Similarity(), saved(image, f"{request.stem}.shadow.png")))
    return pieces


def _describe(entry: Element, request: ExportRequest) -> None:
    vehicle = request.vehicle
    front, _, rear, _ = vehicle.wheels
    box = _add(entry, "BoundingBox")
    _add(box, "Center", x=-rear.centre[0], y=0, z=vehicle.height / 2)
    _add(box, "Dimensions", width=vehicle.width, length=vehicle.length, height=vehicle.height)
    _add(entry, "Performance", **PERFORMANCE)
    axles = _add(entry, "Axles")
    for tag, wheel in (("FrontAxle", front), ("RearAxle", rear)):
        x, y, z = wheel.centre
        sizes = {"wheelDiameter": 2 * wheel.radius, "trackWidth": 2 * y}
        _add(axles, tag, maxSteering=MAX_STEERING * wheel.steers, **sizes, positionX=x - rear.centre[0], positionZ=z)
    properties = _add(entry, "Properties")
    _add(properties, "Property", name="category", value=str(vehicle.category))
    _add(properties, "Property", name="terms", value=request.terms)


def _add(parent: Element, tag: str, **attributes: str | float) -> Element:
    texts = {key: value if isinstance(value, str) else f"{value:.4f}" for key, value in attributes.items()}
    return SubElement(parent, tag, texts)
