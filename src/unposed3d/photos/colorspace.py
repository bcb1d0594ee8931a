"""Giving HDR and wide-gamut pictures, which phones record by default, the colours of an ordinary photo.

Videos, HEIC and AVIF name their primaries and their transfer curve by the numbers of ITU-T H.273.
"""

from fractions import Fraction
from functools import cache

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import ColorPrimaries, ColorTrc
from PIL import Image
from PIL.ImageFilter import Color3DLUT

HDR_CURVES = (ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084)  # HLG and PQ
WIDE_GAMUTS = (ColorPrimaries.BT2020, ColorPrimaries.SMPTE431, ColorPrimaries.SMPTE432)  # the last two are P3
# This keeps white paint white, and clips glints. The perceptual intent makes room for those, and turns white grey.
INTENT = "relative_colorimetric"
TABLE_SIDE = 65


def in_ordinary_colors(image: Image.Image, primaries: int, curve: int) -> Image.Image:
    """An RGB image in sRGB's gamut and range. One whose colours are near those already is returned as it is."""
    if curve in HDR_CURVES:
        known = primaries in (ColorPrimaries.BT709, *WIDE_GAMUTS)
        return image.filter(_table(primaries if known else ColorPrimaries.BT2020, curve, ColorTrc.BT709))
    if primaries in WIDE_GAMUTS:
        return image.filter(_table(primaries, ColorTrc.IEC61966_2_1, ColorTrc.IEC61966_2_1))
    return image


@cache
def _table(primaries: int, curve: int, new_curve: int) -> Color3DLUT:
    """FFmpeg's conversion, sampled once, because it takes seconds to set up."""
    lattice = np.indices([TABLE_SIDE] * 3)[::-1].reshape(3, -1).T / (TABLE_SIDE - 1)  # red changes fastest
    pixels = np.rint(lattice * 65535).astype(np.uint16).reshape(-1, TABLE_SIDE, 3)
    picture, graph = av.VideoFrame.from_ndarray(pixels, "rgb48le"), Graph()
    source = graph.add_buffer(None, picture.width, picture.height, picture.format, time_base=Fraction(1))
    spaces = f"in_primaries={primaries:d}:in_transfer={curve:d}:out_primaries=bt709:out_transfer={new_curve:d}"
    steps = graph.add("scale", f"{spaces}:intent={INTENT}"), graph.add("format", "rgb48le"), graph.add("buffersink")
    graph.link_nodes(source, *steps).configure()
    graph.vpush(picture)
    return Color3DLUT(TABLE_SIDE, graph.vpull().to_ndarray().ravel() / np.float32(65535))
