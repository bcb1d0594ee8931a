from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from plyfile import PlyData, PlyElement

from unposed3d.geometry import Splats
from unposed3d.runtime.errors import InputError
from unposed3d.splatfiles import read_ply, write_ply


def cloud(count: int, degree: int) -> Splats:
    torch.manual_seed(count)
    rotations, harmonics = F.normalize(torch.randn(count, 4)), torch.randn(count, (degree + 1) ** 2, 3)
    return Splats(torch.randn(count, 3), rotations, torch.rand(count, 3), torch.rand(count), harmonics)


@pytest.fixture(scope="module")
def path(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("ply") / "cloud.ply"


@given(count=st.integers(0, 40), degree=st.integers(0, 3))
def test_round_trip(path: Path, count: int, degree: int) -> None:
    write_ply(cloud(count, degree), path)
    torch.testing.assert_close(astuple(read_ply(path)), astuple(cloud(count, degree)))


def test_another_reader_sees_the_standard_layout(path: Path) -> None:
    splats = cloud(5, 1)
    write_ply(splats, path)
    table = PlyData.read(path, mmap=False)["vertex"]
    np.testing.assert_allclose(table["f_rest_3"], splats.sh[:, 1, 1])  # green's first, after red's three
    np.testing.assert_allclose(np.exp(table["scale_2"]), splats.scales[:, 2], rtol=1e-5)
    np.testing.assert_allclose(1 / (1 + np.exp(-table["opacity"])), splats.opacities, rtol=1e-5)
    np.testing.assert_allclose(table["rot_0"], splats.wxyz[:, 0])


def test_extreme_values_stay_finite(path: Path) -> None:
    write_ply(replace(cloud(2, 0), opacities=torch.tensor([0.0, 1.0]), scales=torch.zeros(2, 3)), path)
    assert np.isfinite(PlyData.read(path, mmap=False)["vertex"].data.tolist()).all()


@pytest.mark.parametrize("encoding", [{"text": True}, {"byte_order": ">"}])
def test_other_encodings_orders_and_types(path: Path, encoding: dict) -> None:
    write_ply(cloud(4, 2), path)
    table = PlyData.read(path, mmap=False)["vertex"].data
    names = list(reversed(table.dtype.names))
    doubles = table[names].astype([(name, "f8") for name in names])
    PlyData([PlyElement.describe(doubles, "vertex")], comments=["a note"], **encoding).write(path)
    torch.testing.assert_close(astuple(read_ply(path)), astuple(cloud(4, 2)))


@given(share=st.floats(0, 0.999))
def test_a_file_cut_anywhere_is_refused(path: Path, share: float) -> None:
    write_ply(cloud(6, 0), path)
    whole = path.read_bytes()
    path.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match=r"cloud\.ply.*(cut off|not a PLY)"):
        read_ply(path)


def test_point_clouds_and_missing_files_are_refused(path: Path) -> None:
    PlyData([PlyElement.describe(np.zeros(3, [(axis, "f4") for axis in "xyz"]), "vertex")]).write(path)
    with pytest.raises(InputError, match="plain point cloud"):
        read_ply(path)
    with pytest.raises(InputError, match=r"absent\.ply"):
        read_ply(path.with_name("absent.ply"))


def test_files_from_other_tools(shared_data: Path) -> None:
    folder = shared_data / "formats/splats"
    trained = read_ply(folder / "test-splat.3-points-from-train.ply")
    assert (len(trained), trained.sh_degree) == (3, 3)
    assert len(read_ply(folder / "unitCube-ascii.ply")) == 20
