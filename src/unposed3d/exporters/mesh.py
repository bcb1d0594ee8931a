"""A textured mesh in glTF: a body, four wheels that turn about their nodes' origins, and a collision hull."""

from pathlib import Path
from typing import Any

import roma

from unposed3d.asset.contact import contact_shadow
from unposed3d.exporters.glb import LEFT_UP_FORWARD, Glb
from unposed3d.exporters.request import ExportRequest, shadow_decal
from unposed3d.meshing import Triangles, build_mesh, collision_hull

ROUGHNESS = 0.5
# Black metal reflects next to nothing. KHR_materials_unlit would take on PlayCanvas's ambient light.
BLACK = {"baseColorFactor": [0, 0, 0, 1], "metallicFactor": 1, "roughnessFactor": 1}


def write(request: ExportRequest, path: Path) -> None:
    car, glb = build_mesh(request.vehicle), Glb()

    def material(name: str, surface: dict[str, Any], **more: Any) -> int:
        surface = {"metallicFactor": 0, "roughnessFactor": ROUGHNESS, **surface}
        return glb.add("materials", {"name": name, "pbrMetallicRoughness": surface, **more})

    def node(name: str, triangles: Triangles, material: int, **placement: Any) -> int:
        turned = triangles.moved(LEFT_UP_FORWARD)
        values = {"POSITION": turned.vertices, "NORMAL": turned.normals, "TEXCOORD_0": turned.uv}
        attributes = {key: glb.attribute(attribute) for key, attribute in values.items()}
        primitive = {"attributes": attributes, "indices": glb.indices(turned.faces), "material": material}
        return glb.node(name, primitive, **placement)

    painted = material("car", {"baseColorTexture": {"index": glb.texture(car.texture)}})
    children = [node("body", car.body, painted)]
    for wheel, triangles in car.wheels.items():
        pose = LEFT_UP_FORWARD @ wheel.pose(request.spin, request.steer) @ LEFT_UP_FORWARD.inverse()
        placement = {
            "translation": pose.translation.tolist(),
            "rotation": roma.rotmat_to_unitquat(pose.rotation).tolist(),
        }
        children.append(node(f"wheel_{wheel.name}", triangles, painted, **placement))
    invisible = material("invisible", {"baseColorFactor": [0, 0, 0, 0]}, alphaMode="MASK")
    children.append(node("collision_hull", collision_hull(car.whole.vertices), invisible))
    if request.shadow:
        shadow = contact_shadow(request.vehicle)
        rectangle, image = shadow_decal(shadow, shadow.values)  # glTF blends in linear light
        surface = BLACK | {"baseColorTexture": {"index": glb.texture(image)}}
        children.append(node("shadow", rectangle, material("shadow", surface, alphaMode="BLEND")))
    glb.save(glb.add("nodes", {"name": request.name, "children": children}), path)
