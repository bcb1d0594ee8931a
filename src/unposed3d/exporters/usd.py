"""Splats in OpenUSD, as one ParticleField3DGaussianSplat prim in the vehicle frame."""

from importlib.util import find_spec
from pathlib import Path

import roma
import torch
import torch.nn.functional as F

from unposed3d.exporters.request import ExportRequest
from unposed3d.runtime.errors import InputError

REACH = 3  # standard deviations, at which a splat ends
COLOR_SPACE = "srgb_rec709_display"  # readers take colours that have none to be linear


def write(request: ExportRequest, path: Path) -> None:
    if not find_spec("pxr"):
        raise InputError("usd needs the `usd` extra: in a checkout, pip install '.[usd]'")
    from pxr import Sdf, Tf, Usd, UsdGeom, UsdVol, Vt

    splats = request.splats_within_footprint
    xyzw = roma.quat_wxyz_to_xyzw(F.normalize(splats.wxyz))  # the order of a GfQuatf in memory
    reach = REACH * (roma.unitquat_to_rotmat(xyzw) * splats.scales[:, None]).norm(dim=-1)
    extent = torch.stack([(splats.means - reach).amin(0), (splats.means + reach).amax(0)])

    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.z)
    UsdGeom.SetStageMetersPerUnit(stage, UsdGeom.LinearUnits.meters)
    field = UsdVol.ParticleField3DGaussianSplat.Define(stage, "/Vehicle")
    stage.SetDefaultPrim(field.GetPrim())
    field.GetPrim().SetDocumentation(request.terms)
    Usd.ColorSpaceAPI.Apply(field.GetPrim()).CreateColorSpaceNameAttr(COLOR_SPACE)
    field.CreateRadianceSphericalHarmonicsDegreeAttr(splats.sh_degree)
    for create, array, values in (
        (field.CreatePositionsAttr, Vt.Vec3fArray, splats.means),
        (field.CreateOrientationsAttr, Vt.QuatfArray, xyzw),
        (field.CreateScalesAttr, Vt.Vec3fArray, splats.scales),
        (field.CreateOpacitiesAttr, Vt.FloatArray, splats.opacities),
        (field.CreateRadianceSphericalHarmonicsCoefficientsAttr, Vt.Vec3fArray, splats.sh.flatten(0, 1)),
        (field.CreateExtentAttr, Vt.Vec3fArray, extent),
    ):
        create(array.FromNumpy(values.contiguous().numpy()))

    is_package = path.suffix.lower() == ".usdz"
    layer = path.with_suffix(".usdc") if is_package else path  # beside the draft, in its scratch directory
    try:
        stage.GetRootLayer().Export(str(layer))
        if is_package:
            with Sdf.ZipFileWriter.CreateNew(str(path)) as package:
                package.AddFile(str(layer), "vehicle.usdc")
    except Tf.ErrorException as error:
        raise OSError("OpenUSD could not save the stage") from error
