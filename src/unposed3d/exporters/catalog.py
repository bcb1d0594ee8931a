"""An OpenSCENARIO 1.2 vehicle catalog. Its origin is on the ground under the middle of the rear axle."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from unposed3d.asset import Vehicle
from unposed3d.exporters.cargo import Cargo
from unposed3d.geometry.transform import Similarity

CATALOG_NAME = "VehicleCatalog"
# Photos don't show these, so they are an ordinary car's: in m/s, m/s² and radians.
PERFORMANCE = {"maxSpeed": 55.0, "maxAcceleration": 5.0, "maxDeceleration": 10.0}
MAX_STEERING = 0.6


def to_rear_axle(vehicle: Vehicle) -> Similarity:
    return Similarity.shift(-vehicle.wheels[-1].centre[0], 0, 0)


def write_catalog(cargoes: Iterable[Cargo], folder: Path, write_model: Callable[[Cargo, Path], Path]) -> None:
    """`write_model` puts a car's visual in the folder, and returns its path."""
    root = Element("OpenSCENARIO")
    date = datetime.now(UTC).isoformat(timespec="seconds")
    _add(root, "FileHeader", revMajor="1", revMinor="2", date=date, description="Vehicles", author="unposed3d")
    catalog = _add(root, "Catalog", name=CATALOG_NAME)
    for cargo in cargoes:
        model = write_model(cargo, folder).name
        _describe(_add(catalog, "Vehicle", name=cargo.name, vehicleCategory="car", model3d=model), cargo.vehicle)
    indent(root)
    ElementTree(root).write(folder / f"{CATALOG_NAME}.xosc", "utf-8", xml_declaration=True)


def _describe(entry: Element, vehicle: Vehicle) -> None:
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
    _add(entry, "Properties")


def _add(parent: Element, tag: str, **attributes: str | float) -> Element:
    texts = {key: value if isinstance(value, str) else f"{value:.4f}" for key, value in attributes.items()}
    return SubElement(parent, tag, texts)
