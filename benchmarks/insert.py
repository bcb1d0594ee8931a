"""Time putting three cars into KITTI frames, warm, and filling a data set.

    python benchmarks/insert.py KITTI_OBJECT_DIR ASSETS_DIR [--cpu-time]

Each frame's cars stand where `augment` puts them with seed 0.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from unposed3d.asset.collection import asset_folders
from unposed3d.evaluation.insertion import TIMED_CARS, frame_seconds, lidar_frames
from unposed3d.scene import augment
from unposed3d.scene.augmenting.filling import Filling
from unposed3d.scene.world import kitti


def main(data: Path, library: Path, clock: Callable[[], float]) -> None:
    rows: dict[str, list[float]] = {"With lidar and labels": [], "A photo alone": []}
    for files, labels in lidar_frames(data):
        frame = kitti.read_frame(files, labels)
        insertion, used = Filling(harmonize=False, segment=False).fill(frame, asset_folders(library))
        if len(used) == TIMED_CARS:
            rows["With lidar and labels"].append(frame_seconds(frame, insertion, clock))
            rows["A photo alone"].append(frame_seconds(replace(frame, sweep=None, objects=()), insertion, clock))
    for name, times in rows.items():
        print(f"{name:36} median {statistics.median(times):.3f} s, slowest of {len(times)} {max(times):.3f} s")

    for name, harmonize in (("augment, loading models", True), ("augment", True), ("augment --no-harmonize", False)):
        with tempfile.TemporaryDirectory() as out:
            start = clock()
            done = augment(data, library, out, harmonize=harmonize)
            print(f"{name:36} {(clock() - start) / done.frames:.2f} s a frame, {done.cars / done.frames:.1f} cars")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("library", type=Path)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; set OMP_NUM_THREADS=1 too")
    given = parser.parse_args()
    main(given.data, given.library, time.process_time if given.cpu_time else time.perf_counter)
