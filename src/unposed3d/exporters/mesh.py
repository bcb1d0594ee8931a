"""A mesh with materials in glTF. Its default scene is the finest car; the others hold the coarser ones and the hull."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import roma

from unposed3d.asset.contact import contact_shadow
from unposed3d.body.lamps import COLORS, brightnesses
from unposed3d.exporters.glb import LEFT_UP_FORWARD, Glb
from unposed3d.exporters.request import ExportRequest, shadow_decal
from unposed3d.meshing import Triangles, engine
from unposed3d.meshing.engine import Level, Pieces, Textures

CLEARCOAT, SPECULAR, STRENGTH = (f"KHR_materials_{name}" for name in ("clearcoat", "specular", "emissive_strength"))
LODS = "MSFT_lod"
# Black metal reflects next to nothing. KHR_materials_unlit would take on PlayCanvas's ambient light.
BLACK = {"baseColorFactor": [0, 0, 0, 1], "metallicFactor": 1, "roughnessFactor": 1}


def write(request: ExportRequest, path: Path) -> None:
    car, glb = engine.build_engine_mesh(request.vehicle), Glb(request.terms)
    materials = _materials(glb, car.textures, request.lamps)
    extras = []
    if request.shadow:
        shadow = contact_shadow(request.vehicle)
        rectangle, image = shadow_decal(shadow, shadow.values)  # glTF blends in linear light
        surface = BLACK | {"baseColorTexture": {"index": glb.texture(image)}}
        materials["shadow"] = _material(glb, "shadow", surface, alphaMode="BLEND")
        extras.append(_node(glb, "shadow", {"shadow": rectangle}, materials))
    suffixes = ["", *(f"_LOD{number}" for number in range(1, len(car.levels)))]
    finest, *coarser = (_rig(glb, request, *pair, materials) for pair in zip(car.levels, suffixes, strict=True))
    glb.document["nodes"][finest]["extensions"] = {LODS: {"ids": coarser}}
    glb.add("extensionsUsed", LODS)

    materials["invisible"] = _material(glb, "invisible", {"baseColorFactor": [0, 0, 0, 0]}, alphaMode="MASK")
    others = {suffix[1:]: node for suffix, node in zip(suffixes[1:], coarser, strict=True)}
    others["collision"] = _node(glb, "collision_hull", {"invisible": car.hull}, materials)
    glb.save(glb.add("nodes", {"name": request.name, "children": [finest, *extras]}), path, others)


def _rig(glb: Glb, request: ExportRequest, level: Level, suffix: str, materials: dict[str, int]) -> int:
    """A base and four pivots, with a mesh under each."""
    parts = {"body": level.body, "cabin": level.cabin}
    children = [_node(glb, name + suffix, pieces, materials) for name, pieces in parts.items() if pieces]
    for wheel, triangles in level.wheels.items():
        pose = LEFT_UP_FORWARD @ wheel.pose(request.spin, request.steer) @ LEFT_UP_FORWARD.inverse()
        pivot = {
            "name": engine.bone_of(wheel) + suffix,
            "translation": pose.translation.tolist(),
            "rotation": roma.rotmat_to_unitquat(pose.rotation).tolist(),
            "children": [_node(glb, f"wheel_{wheel.name}{suffix}", {engine.WHEEL: triangles}, materials)],
        }
        children.append(glb.add("nodes", pivot))
    return glb.add("nodes", {"name": engine.BASE_BONE + suffix, "children": children})


def _node(glb: Glb, name: str, pieces: Pieces, materials: dict[str, int]) -> int:
    return glb.node(name, *(_primitive(glb, triangles, materials[material]) for material, triangles in pieces.items()))


def _primitive(glb: Glb, triangles: Triangles, material: int) -> dict[str, Any]:
    turned = triangles.moved(LEFT_UP_FORWARD)
    values = {"POSITION": turned.vertices, "NORMAL": turned.normals, "TEXCOORD_0": turned.uv}
    if "normalTexture" in glb.document["materials"][material]:
        values["TANGENT"] = turned.tangents
    attributes = {key: glb.attribute(attribute) for key, attribute in values.items()}
    return {"attributes": attributes, "indices": glb.indices(turned.faces), "material": material}


def _material(glb: Glb, name: str, surface: dict[str, Any], **more: Any) -> int:
    for extension in more.get("extensions", ()):
        if extension not in glb.document.get("extensionsUsed", ()):
            glb.add("extensionsUsed", extension)
    return glb.add("materials", {"name": name, "pbrMetallicRoughness": surface, **more})


def _materials(glb: Glb, textures: Textures, lamps: Sequence[str]) -> dict[str, int]:
    color, finish, normals, glow = ({"index": glb.texture(image)} for image in vars(textures).values())
    textured = {"baseColorTexture": color, "metallicRoughnessTexture": finish}
    bare = {SPECULAR: {"specularTexture": finish}}
    coat = {"clearcoatFactor": 1, "clearcoatRoughnessFactor": engine.COAT_ROUGHNESS}
    coated = bare | {CLEARCOAT: coat | {"clearcoatTexture": finish, "clearcoatNormalTexture": normals}}
    glass = {"baseColorFactor": [*[engine.GLASS_REFLECTANCE] * 3, engine.GLASS_OPACITY], "roughnessFactor": 0}
    made = {
        engine.PAINT: _material(glb, engine.PAINT, textured, normalTexture=normals, extensions=coated),
        engine.WHEEL: _material(glb, engine.WHEEL, textured, normalTexture=normals, extensions=bare),
        engine.GLASS: _material(glb, engine.GLASS, glass, normalTexture=normals, alphaMode="BLEND"),
    }
    for name, grey in engine.PLAIN_GREYS.items():
        made[name] = _material(glb, name, {"baseColorFactor": [grey, grey, grey, 1], "metallicFactor": 0})
    for name, lamp in engine.LAMP_MATERIALS.items():
        level = brightnesses(lamps)[lamp]
        shine = {"emissiveTexture": glow, "emissiveFactor": COLORS[lamp] if level else [0, 0, 0]}
        extensions = coated | ({STRENGTH: {"emissiveStrength": level}} if level else {})
        made[name] = _material(glb, name, textured, normalTexture=normals, extensions=extensions, **shine)
    return made
