import gzip
import struct
from codecs import BOM_UTF8
from dataclasses import replace

import numpy as np
import pytest
import roma
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.recfunctions import drop_fields
from plyfile import PlyData, PlyElement

from tests.outsiders import splat_transform
from tests.specimens import needles
from unposed3d.geometry.transform import Similarity
from unposed3d.runtime.errors import InputError
from unposed3d.splatfiles import read_splats, write_ply, write_spz

SPZ_TO_PLY = Similarity.to_axes("x", "-y", "-z")  # as Niantic's library converts
SAMPLES = ["guitar.compressed.ply", "minimal-raw.spz", "minimal-v2.spz", "minimal-v4.spz", "minimal.splat"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("splats")


@pytest.fixture(scope="module")
def samples(shared_data):
    return shared_data / "formats/splats"


def assert_alike(read, expected, tolerance):
    first, second = (roma.unitquat_to_rotmat(roma.quat_wxyz_to_xyzw(splats.wxyz)) for splats in (read, expected))
    assert (first * second).sum(1).abs().min() > 1 - 2 * tolerance**2  # an ellipsoid's axes may point either way
    torch.testing.assert_close(read.means, expected.means, atol=tolerance / 10, rtol=0)
    torch.testing.assert_close(read.scales, expected.scales, atol=0, rtol=2 * tolerance)
    torch.testing.assert_close(read.opacities, expected.opacities, atol=tolerance, rtol=0)
    torch.testing.assert_close(read.sh, expected.sh, atol=tolerance, rtol=0)


@given(count=st.integers(1, 30), degree=st.integers(0, 3))
def test_spz_round_trip(folder, count, degree):
    splats = needles(count, degree).splats
    write_spz(splats, folder / "cloud.spz")
    assert_alike(read_splats(folder / "cloud.spz"), splats, 0.02)


def test_one_cloud_reads_the_same_from_three_formats(samples):
    ply, splat, spz = (
        read_splats(samples / f"test-splat.3-points-from-train.{end}") for end in ("ply", "splat", "spz")
    )
    assert_alike(splat, replace(ply, sh=ply.sh[:, :1]), 0.02)
    assert_alike(SPZ_TO_PLY.splats(spz), ply, 0.07)


def test_spz_versions_agree(samples):
    raw, second, third, fourth = (read_splats(samples / f"minimal-{name}.spz") for name in ("raw", "v2", "v3", "v4"))
    assert_alike(raw, second, 0.01)
    assert_alike(fourth, third, 0.01)
    torch.testing.assert_close(second.scales, torch.full((4, 3), 0.1), atol=0.003, rtol=0)


def test_a_real_compressed_ply_reads_as_playcanvas_reads_it(samples, tmp_path):
    plain = splat_transform(samples / "guitar.compressed.ply", tmp_path / "guitar.ply")
    assert_alike(read_splats(samples / "guitar.compressed.ply"), read_splats(plain), 0.002)


@pytest.mark.parametrize(("suffix", "turn"), [(".compressed.ply", Similarity()), (".spz", SPZ_TO_PLY)])
def test_harmonics_that_playcanvas_packed(tmp_path, suffix, turn):
    splats = needles(300).splats
    write_ply(splats, tmp_path / "plain.ply")
    read = turn.splats(read_splats(splat_transform(tmp_path / "plain.ply", tmp_path / f"packed{suffix}")))
    assert_alike(read, splats[torch.cdist(read.means, splats.means).argmin(1)], 0.07)  # it reorders them


@given(name=st.sampled_from(SAMPLES), share=st.floats(0, 0.999))
def test_a_cut_off_file_is_refused(samples, folder, name, share):
    whole = (samples / name).read_bytes()
    end = int(share * len(whole))
    (folder / name).write_bytes(whole[: end | 1 if name.endswith(".splat") else end])  # whole rows would be valid
    with pytest.raises(InputError, match=f"{name}: .*(cut off|not a PLY|not an SPZ)"):
        read_splats(folder / name)


@given(name=st.sampled_from(SAMPLES), place=st.floats(0, 0.999), byte=st.integers(0, 255))
def test_a_damaged_file_is_read_or_refused(samples, folder, name, place, byte):
    data = bytearray((samples / name).read_bytes())
    data[int(place * min(len(data), 700))] = byte
    (folder / name).write_bytes(data)
    try:
        outcome = read_splats(folder / name).means.isfinite().all()
    except InputError as error:
        outcome = name in str(error)
    assert outcome


@pytest.mark.parametrize(
    ("name", "contents", "reason"),
    [
        ("notes.splat", b"These are words and not splats.\n" * 9, "not a .splat file"),
        ("notes.spz", gzip.compress(b"These are words, not Gaussians."), "not an SPZ"),
        ("empty.splat", b"", "no splats"),
        ("scan.las", b"LASF", "ends in one of"),
        ("huge.spz", gzip.compress(struct.pack("<4sII4B", b"NGSP", 3, 2**31, 0, 12, 0, 0)), "the limit is"),
        ("future.spz", struct.pack("<4sII4B", b"NGSP", 9, 1, 0, 12, 0, 0), "version 9"),
        ("huge.ply", b"ply\nformat ascii 1.0\nelement vertex 9999999999\nend_header\n", "the limit is"),
        (
            "mesh.ply",
            b"ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nproperty float y\nproperty float z\n"
            b"element face 1\nproperty list uchar int vertex_indices\nend_header\n0 0 0\n3 0 0 0\n",
            "point cloud or a mesh",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_with_the_reason(folder, name, contents, reason):
    (folder / name).write_bytes(contents)
    with pytest.raises(InputError, match=reason):
        read_splats(folder / name)


def test_a_text_ply_saved_by_windows(samples, folder):
    text = (samples / "unitCube-ascii.ply").read_bytes().replace(b"\r", b"")
    (folder / "CUBE.PLY").write_bytes(BOM_UTF8 + text.replace(b"\n", b"\r\n\r\n"))
    assert_alike(read_splats(folder / "CUBE.PLY"), read_splats(samples / "unitCube-ascii.ply"), 0.002)


def test_flat_splats_are_read_and_broken_ones_dropped(tmp_path):
    splats = needles(4, 0).splats
    write_ply(splats, tmp_path / "whole.ply")
    table = drop_fields(PlyData.read(tmp_path / "whole.ply")["vertex"].data, "scale_2")
    table["x"][0], table["opacity"][1] = np.nan, np.inf
    PlyData([PlyElement.describe(table, "vertex")]).write(tmp_path / "flat.ply")
    read = read_splats(tmp_path / "flat.ply")
    assert torch.equal(read.means, splats.means[1:])
    assert read.opacities[0] == 1
    assert read.scales[:, 2].max() < 1e-6
