"""Giving HDR video, which phones record by default, the colours of an ordinary photo."""

import av
from av.filter import Graph
from av.video.reformatter import ColorTrc

HDR_CURVES = (ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084)  # HLG and PQ
# This keeps white paint white, and clips glints. The perceptual intent makes room for those, and turns white grey.
TO_STANDARD = "out_transfer=bt709:out_primaries=bt709:intent=relative_colorimetric"


class StandardRange:
    """Converts the frames of one clip, which share a colour table that takes seconds to make."""

    def __init__(self) -> None:
        self._graph: Graph | None = None

    def __call__(self, picture: av.VideoFrame) -> av.VideoFrame:
        if picture.color_trc not in HDR_CURVES:
            return picture
        if self._graph is None:
            graph = self._graph = Graph()
            source = graph.add_buffer(None, picture.width, picture.height, picture.format, time_base=picture.time_base)
            steps = graph.add("scale", TO_STANDARD), graph.add("format", "rgb24"), graph.add("buffersink")
            graph.link_nodes(source, *steps).configure()
        self._graph.vpush(picture)
        return self._graph.vpull()
