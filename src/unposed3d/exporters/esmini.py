"""An OpenSCENARIO catalog for esmini, which reads only OpenSceneGraph's own models. These are in its text form."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from pathlib import Path
from string import Template

from torch import Tensor

from unposed3d.exporters.catalog import Piece, write_catalog
from unposed3d.exporters.request import ExportRequest
from unposed3d.geometry import rigid_matrix

WHEEL_NAMES = {
    "wheel_front_left": "wheel_fl",
    "wheel_front_right": "wheel_fr",
    "wheel_rear_left": "wheel_rl",
    "wheel_rear_right": "wheel_rr",
}  # esmini spins and steers nodes with these names

SCENE = Template("""#Ascii Scene
#Version 161
#Generator unposed3d 1
osg::Group { UniqueID @ Children $count {
$children} }
""")
NODE = Template("""osg::MatrixTransform { UniqueID @ Name "$name" Children 1 {
osg::Geode { UniqueID @ Drawables 1 { osg::Geometry { UniqueID @
StateSet TRUE { osg::StateSet { UniqueID @
  ModeList 1 { GL_BLEND OFF }
  AttributeList 1 { osg::Material { UniqueID @
    Ambient TRUE Front 1 1 1 1 Back 1 1 1 1 Diffuse TRUE Front 1 1 1 1 Back 1 1 1 1 } Value OFF }
  TextureModeList 1 { Data 1 { GL_TEXTURE_2D ON } }
  TextureAttributeList 1 { Data 1 { osg::Texture2D { UniqueID @ WRAP_S CLAMP_TO_EDGE WRAP_T CLAMP_TO_EDGE
    Image TRUE { ClassName osg::Image UniqueID @ FileName "$texture" WriteHint 0 2 } } Value OFF } } } }
PrimitiveSetList 1 { osg::DrawElementsUInt { UniqueID @ Mode TRIANGLES $indices } }
VertexArray TRUE { osg::Vec3Array { UniqueID @ Binding BIND_PER_VERTEX $vertices } }
NormalArray TRUE { osg::Vec3Array { UniqueID @ Binding BIND_PER_VERTEX $normals } }
TexCoordArrayList 1 { osg::Vec2Array { UniqueID @ Binding BIND_PER_VERTEX $uv } }
} } } }
Matrix { $matrix } }
""")


def write(cargoes: Iterable[ExportRequest], folder: Path) -> None:
    """Never with a shadow: esmini draws its own, as large as the model's bounds."""
    write_catalog((replace(request, shadow=False) for request in cargoes), folder, ".osgt", _write_scene)


def _write_scene(pieces: list[Piece], path: Path) -> None:
    first, *rest = SCENE.substitute(count=len(pieces), children="".join(map(_node, pieces))).split("@")
    path.write_text(first + "".join(f"{number}{text}" for number, text in zip(count(1), rest)), "utf-8")


def _node(piece: Piece) -> str:
    mesh = piece.triangles
    return NODE.substitute(
        name=WHEEL_NAMES.get(piece.name, piece.name),
        texture=piece.texture,
        indices=_vector(mesh.faces.flatten(), "d"),
        vertices=_vector(mesh.vertices),
        normals=_vector(mesh.normals),
        uv=_vector(mesh.uv),
        matrix=_numbers(rigid_matrix(piece.pose.rotation, piece.pose.translation).T),
    )


def _vector(values: Tensor, style: str = ".6f") -> str:
    return f"vector {len(values)} {{\n{_numbers(values, style)}\n}}"


def _numbers(values: Tensor, style: str = ".6f") -> str:
    return " ".join(format(value, style) for value in values.flatten().tolist())
