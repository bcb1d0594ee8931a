from dataclasses import replace

from tests.scene.street import Street, red_car
from unposed3d.asset.category import Category
from unposed3d.scene import Placement, Scene, insert, kitti_rows


def test_each_car_is_labelled_as_its_category():
    cars = [Placement(replace(red_car(), category=kind), (25, 3 * lane)) for lane, kind in enumerate(Category, -1)]
    composite = insert(Scene([Street().frame()]), cars, harmonize=False, gloss=False, segment=False)[0]
    assert [car.category for car in composite.cars] == ["car", "van", "pickup"]
    assert [label.kind for label in kitti_rows.car_labels(composite).values()] == ["Car", "Van", "Truck"]
