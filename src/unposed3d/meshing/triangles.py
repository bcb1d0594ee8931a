"""A triangle mesh, and solid operations on closed ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from manifold3d import Manifold, Mesh, OpType
from torch import Tensor

from unposed3d.geometry.transform import Similarity


@dataclass(frozen=True, eq=False)
class Triangles:
    """Vertices are repeated, at exactly the same place, along creases and the seams of the texture."""

    vertices: Tensor  # [V, 3]
    faces: Tensor  # [F, 3], anticlockwise from outside
    normals: Tensor  # [V, 3]
    uv: Tensor  # [V, 2], from 0 to 1, with v downwards

    @staticmethod
    def smooth(vertices: Tensor, faces: Tensor, uv: Tensor) -> Triangles:
        """With normals that ignore seams, and without faces that have collapsed at a pole."""
        place = first_twins(vertices)
        faces = faces[(place[faces] != place[faces.roll(1, 1)]).all(1)]
        a, b, c = vertices[faces].unbind(1)
        areas = torch.linalg.cross(b - a, c - a).repeat_interleave(3, 0)
        normals = torch.zeros_like(vertices).index_add_(0, place[faces].flatten(), areas)[place]
        return Triangles(vertices, faces, F.normalize(normals), uv)

    @staticmethod
    def joined(meshes: Sequence[Triangles]) -> Triangles:
        starts = torch.tensor([0, *(len(mesh.vertices) for mesh in meshes[:-1])]).cumsum(0)
        return Triangles(
            torch.cat([mesh.vertices for mesh in meshes]),
            torch.cat([mesh.faces + start for mesh, start in zip(meshes, starts, strict=True)]),
            torch.cat([mesh.normals for mesh in meshes]),
            torch.cat([mesh.uv for mesh in meshes]),
        )

    def moved(self, transform: Similarity) -> Triangles:
        return replace(self, vertices=transform.points(self.vertices), normals=self.normals @ transform.rotation.T)

    @property
    def uv_upwards(self) -> Tensor:
        return self.uv * torch.tensor([1, -1]) + torch.tensor([0, 1])

    @property
    def tangents(self) -> Tensor:
        """[V, 4]: the direction in which u grows, and the sign that makes normal × tangent point up the texture."""
        edges, steps = (values[self.faces[:, 1:]] - values[self.faces[:, :1]] for values in (self.vertices, self.uv))
        (du1, dv1), (du2, dv2) = (step.T[..., None] for step in steps.unbind(1))
        turn = (du1 * dv2 - du2 * dv1).sign()
        of_faces = torch.cat([F.normalize((edges[:, 0] * dv2 - edges[:, 1] * dv1) * turn, dim=1), -turn], 1)
        sums = torch.zeros(len(self.uv), 4).index_add_(0, self.faces.flatten(), of_faces.repeat_interleave(3, 0))
        along = sums[:, :3] + 1e-3 * torch.tensor([0.8, 0.36, 0.48])  # where the texture doesn't vary, any will do
        along = along - (along * self.normals).sum(1, keepdim=True) * self.normals
        return torch.cat([F.normalize(along, dim=1), torch.where(sums[:, 3:] < 0, -1.0, 1.0)], 1)

    def only(self, faces: Tensor) -> Triangles:
        """These of the faces [F], and the vertices that they use."""
        used, renumbered = self.faces[faces].unique(return_inverse=True)
        return Triangles(self.vertices[used], renumbered, self.normals[used], self.uv[used])

    def split_along(self, field: Tensor) -> tuple[Triangles, Triangles]:
        """Where the vertices' `field` [V] is positive, and the rest. Faces are cut where it crosses zero."""
        inside = field > 0
        count = inside[self.faces].sum(1)
        is_cut = (count == 1) | (count == 2)
        lone_inside = count[is_cut] == 1
        lone = (inside[self.faces[is_cut]] == lone_inside[:, None]).byte().argmax(1, keepdim=True)
        a, b, c = self.faces[is_cut].gather(1, (lone + torch.arange(3)) % 3).T
        # Both faces of an edge cut it from its inner end, and so at exactly one place.
        edges = torch.stack([a.repeat(2), torch.cat([b, c])])
        inner, outer = torch.where(lone_inside.repeat(2), edges, edges.flip(0))
        share = (field[inner] / (field[inner] - field[outer])).clamp(0.02, 0.98)[:, None]
        vertices, normals, uv = (
            torch.cat([values, torch.lerp(values[inner], values[outer], share)])
            for values in (self.vertices, self.normals, self.uv)
        )
        ab, ac = torch.arange(len(field), len(vertices)).view(2, -1)
        pieces = [torch.stack(corners, 1) for corners in ((a, ab, ac), (ab, b, c), (ab, c, ac))]
        whole = Triangles(vertices, torch.cat([self.faces[~is_cut], *pieces]), F.normalize(normals), uv)
        is_inner = torch.cat([count[~is_cut] == 3, lone_inside, ~lone_inside, ~lone_inside])
        return whole.only(is_inner), whole.only(~is_inner)

    def carved(self, removed: Sequence[Triangles], added: Sequence[Triangles]) -> Triangles:
        """This closed solid without the `removed` ones, and united with the `added` ones."""
        hollows = [_solid(replace(mesh, normals=-mesh.normals)) for mesh in removed]
        carved = Manifold.batch_boolean([_solid(self), *hollows], OpType.Subtract)
        mesh = Manifold.batch_boolean([carved, *map(_solid, added)], OpType.Add).to_mesh()
        vertices, normals, uv = torch.tensor(mesh.vert_properties).split([3, 3, 2], 1)
        return Triangles(vertices, torch.tensor(mesh.tri_verts.astype("i8")), F.normalize(normals), uv)


def first_twins(vertices: Tensor) -> Tensor:
    """For each vertex, the first one at the same place."""
    _, first, place = np.unique(vertices.numpy(), axis=0, return_index=True, return_inverse=True)
    return torch.from_numpy(first[place.ravel()])


def grid_faces(rows: int, columns: int) -> Tensor:
    """Two faces for each cell of a grid of vertices, seen from outside with columns rightwards and rows downwards.

    Diagonals point at the grid's corners, so that no face has all its vertices on the border.
    """
    index = torch.arange(rows * columns).view(rows, columns)
    cells = torch.stack([index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]], -1)
    rising = (torch.arange(rows - 1)[:, None] < (rows - 1) / 2) != (torch.arange(columns - 1) < (columns - 1) / 2)
    cells = torch.where(rising[..., None], cells.roll(1, -1), cells)
    return cells[..., [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def _solid(triangles: Triangles) -> Manifold:
    properties = torch.cat([triangles.vertices, triangles.normals, triangles.uv], 1)
    faces, first = (
        indices.numpy().astype("u4", order="C") for indices in (triangles.faces, first_twins(triangles.vertices))
    )
    return Manifold(Mesh(properties.numpy(), faces, np.arange(len(first), dtype="u4"), first))
