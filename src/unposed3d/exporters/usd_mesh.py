"""A mesh with materials as a USDZ package, in the vehicle frame. Its levels of detail are the variants of `lod`."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from PIL import Image

from unposed3d.asset.contact import contact_shadow
from unposed3d.body.lamps import COLORS, brightnesses
from unposed3d.exporters.request import ExportRequest, shadow_decal
from unposed3d.geometry import rigid_matrix
from unposed3d.meshing import Triangles, engine
from unposed3d.runtime.errors import InputError

ROOT = "/Vehicle"
SRGB_IMAGES = ("base_color", "glow")


def write(request: ExportRequest, path: Path) -> None:
    if not find_spec("pxr"):
        raise InputError("usd-mesh needs the `usd` extra: in a checkout, pip install '.[usd]'")
    from pxr import Sdf, Tf, Usd, UsdGeom, UsdPhysics

    car, stage = engine.build_engine_mesh(request.vehicle), Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.z)
    UsdGeom.SetStageMetersPerUnit(stage, UsdGeom.LinearUnits.meters)
    root = UsdGeom.Xform.Define(stage, ROOT).GetPrim()
    stage.SetDefaultPrim(root)
    root.SetDocumentation(request.terms)
    images: dict[str, Image.Image] = {name: image.convert("RGB") for name, image in vars(car.textures).items()}
    materials = {name: _material(stage, name, inputs) for name, inputs in _inputs(request.lamps).items()}

    levels = root.GetVariantSets().AddVariantSet("lod")
    for number, level in reversed(list(enumerate(car.levels))):
        levels.AddVariant(f"LOD{number}")
        levels.SetVariantSelection(f"LOD{number}")
        with levels.GetVariantEditContext():
            _rig(stage, request, level, materials)
    hull = _mesh(stage, f"{ROOT}/collision_hull", car.hull)
    hull.CreatePurposeAttr(UsdGeom.Tokens.guide)
    hull.CreateVisibilityAttr(UsdGeom.Tokens.invisible)
    UsdPhysics.CollisionAPI.Apply(hull.GetPrim())
    UsdPhysics.MeshCollisionAPI.Apply(hull.GetPrim()).CreateApproximationAttr(UsdPhysics.Tokens.convexHull)
    if request.shadow:
        shadow = contact_shadow(request.vehicle)
        rectangle, images["shadow"] = shadow_decal(shadow, shadow.values)
        inputs = {"diffuseColor": (0.0, 0.0, 0.0), "metallic": 1.0, "roughness": 1.0, "opacity": "shadow.a"}
        _mesh(stage, f"{ROOT}/shadow", rectangle, _material(stage, "shadow", inputs))

    try:
        with TemporaryDirectory() as folder, Sdf.ZipFileWriter.CreateNew(str(path)) as package:
            stage.GetRootLayer().Export(f"{folder}/vehicle.usdc")
            package.AddFile(f"{folder}/vehicle.usdc", "vehicle.usdc")
            for name, image in images.items():
                image.save(f"{folder}/{name}.png", compress_level=3)
                package.AddFile(f"{folder}/{name}.png", f"{name}.png")
    except Tf.ErrorException as error:
        raise OSError("OpenUSD could not save the stage") from error


def _inputs(lamps: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each material's inputs: a value, an image's channels as "image.rgb", or those with a factor."""
    bare = {"diffuseColor": "base_color.rgb", "roughness": "finish.g", "metallic": "finish.b", "normal": "normals.rgb"}
    coated = bare | {"clearcoat": "finish.r", "clearcoatRoughness": engine.COAT_ROUGHNESS}
    glass = {
        "diffuseColor": (0.0, 0.0, 0.0),
        "roughness": 0.0,
        "opacity": engine.GLASS_OPACITY,
        "normal": "normals.rgb",
    }
    inputs: dict[str, dict[str, Any]] = {engine.PAINT: coated, engine.WHEEL: bare, engine.GLASS: glass}
    inputs |= {name: {"diffuseColor": (grey,) * 3, "roughness": 1.0} for name, grey in engine.PLAIN_GREYS.items()}
    for name, lamp in engine.LAMP_MATERIALS.items():
        shine = [brightnesses(lamps)[lamp] * channel for channel in COLORS[lamp]]
        inputs[name] = coated | {"emissiveColor": ["glow.rgb", shine]}
    return inputs


def _material(stage: Any, name: str, inputs: dict[str, Any]) -> Any:
    from pxr import Sdf, UsdShade

    types, material = Sdf.ValueTypeNames, UsdShade.Material.Define(stage, f"{ROOT}/Looks/{name}")

    def shader(label: str, kind: str) -> Any:
        made = UsdShade.Shader.Define(stage, material.GetPath().AppendChild(label))
        made.CreateIdAttr(kind)
        return made

    def texture(source: str, factor: list[float] | None = None) -> Any:
        image, channels = source.split(".")
        places, reader = shader("st", "UsdPrimvarReader_float2"), shader(image, "UsdUVTexture")
        places.CreateInput("varname", types.String).Set("st")
        reader.CreateInput("st", types.Float2).ConnectToSource(places.CreateOutput("result", types.Float2))
        reader.CreateInput("file", types.Asset).Set(f"{image}.png")
        reader.CreateInput("sourceColorSpace", types.Token).Set("sRGB" if image in SRGB_IMAGES else "raw")
        if image == "normals":
            factor = [2, 2, 2]
            reader.CreateInput("bias", types.Float4).Set((-1, -1, -1, 0))
        if factor:
            reader.CreateInput("scale", types.Float4).Set((*factor, 1))
        return reader.CreateOutput(channels, types.Float3 if channels == "rgb" else types.Float)

    surface = shader("surface", "UsdPreviewSurface")
    material.CreateSurfaceOutput().ConnectToSource(surface.CreateOutput("surface", types.Token))
    for key, value in inputs.items():
        kind = types.Color3f if key.endswith("Color") else types.Normal3f if key == "normal" else types.Float
        if isinstance(value, str | list):
            surface.CreateInput(key, kind).ConnectToSource(
                texture(value) if isinstance(value, str) else texture(*value)
            )
        else:
            surface.CreateInput(key, kind).Set(value)
    return material


def _rig(stage: Any, request: ExportRequest, level: engine.Level, materials: dict[str, Any]) -> None:
    from pxr import Gf, UsdGeom

    base = UsdGeom.Xform.Define(stage, f"{ROOT}/{engine.BASE_BONE}").GetPath()
    for name, triangles in (level.body | level.cabin).items():
        _mesh(stage, f"{base}/{name}", triangles, materials[name])
    for wheel, triangles in level.wheels.items():
        mesh = _mesh(stage, f"{base}/{engine.bone_of(wheel)}", triangles, materials[engine.WHEEL])
        pose = wheel.pose(request.spin, request.steer)
        mesh.AddTransformOp().Set(Gf.Matrix4d(rigid_matrix(pose.rotation, pose.translation).T.tolist()))


def _mesh(stage: Any, path: str, triangles: Triangles, material: Any = None) -> Any:
    from pxr import Sdf, UsdGeom, UsdShade, Vt

    mesh = UsdGeom.Mesh.Define(stage, path)
    for create, array, values in (
        (mesh.CreatePointsAttr, Vt.Vec3fArray, triangles.vertices),
        (mesh.CreateNormalsAttr, Vt.Vec3fArray, triangles.normals),
        (mesh.CreateExtentAttr, Vt.Vec3fArray, torch.stack(triangles.vertices.aminmax(dim=0))),
        (mesh.CreateFaceVertexIndicesAttr, Vt.IntArray, triangles.faces.flatten().int()),
        (mesh.CreateFaceVertexCountsAttr, Vt.IntArray, torch.full((len(triangles.faces),), 3).int()),
    ):
        create(array.FromNumpy(values.contiguous().numpy()))
    mesh.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
    if material:
        places = UsdGeom.PrimvarsAPI(mesh).CreatePrimvar(
            "st", Sdf.ValueTypeNames.TexCoord2fArray, UsdGeom.Tokens.vertex
        )
        places.Set(Vt.Vec2fArray.FromNumpy(triangles.uv_upwards.contiguous().numpy()))
        UsdShade.MaterialBindingAPI.Apply(mesh.GetPrim()).Bind(material)
    return mesh
