"""Time a batch beside warm single calls on the same photos, and compare its peak memory for few cars and for all.

    python benchmarks/batch.py FOLDER

FOLDER holds a subfolder of photos for each car. Both ways include reading the photos and saving the assets. A batch's
time runs from starting the command to its exit, so it alone pays for imports and for loading the models.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def time_batch(cars: list[Path], scratch: Path, views: int) -> str:
    source = scratch / "source"
    source.mkdir(parents=True)
    for car in cars:
        (source / car.name).symlink_to(car.resolve())
    command = [sys.executable, "-m", "unposed3d", "batch", source, "--out", scratch / "library", "--views", str(views)]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    each = (time.perf_counter() - start) / len(cars)
    if status:
        sys.exit("the batch didn't build every car, so its time means nothing")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 2**30
    return f"Batch of {len(cars)}: {each:.2f} s a car, peak {peak:.2f} GB"


def time_single_calls(cars: list[Path], scratch: Path, views: int) -> str:
    import unposed3d
    from unposed3d.datasets.folders import read_car
    from unposed3d.library.views import best_views

    def build(car: Path, out: Path) -> None:
        frames = best_views(read_car(car).frames, views)
        unposed3d.reconstruct([frame.photo for frame in frames], masks=[frame.mask for frame in frames]).save(out)

    build(cars[0], scratch / "warm-up")
    start = time.perf_counter()
    for car in cars:
        build(car, scratch / "singles" / car.name)
    return f"Warm single calls on {len(cars)}: {(time.perf_counter() - start) / len(cars):.2f} s a car"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--few", type=int, default=10, help="cars in the small batch and in the single calls")
    parser.add_argument("--only-few", action="store_true", help="leave out the batch of all cars")
    parser.add_argument("--views", type=int, default=8)
    arguments = parser.parse_args()
    every_car = sorted(path for path in arguments.folder.iterdir() if path.is_dir())
    few_cars = every_car[:: max(len(every_car) // arguments.few, 1)][: arguments.few]
    with tempfile.TemporaryDirectory() as directory:
        with ProcessPoolExecutor(1) as apart:  # since a batch's peak memory starts from that of this process
            print(apart.submit(time_single_calls, few_cars, Path(directory), arguments.views).result(), flush=True)
        print(time_batch(few_cars, Path(directory, "few"), arguments.views), flush=True)
        if not arguments.only_few:
            print(time_batch(every_car, Path(directory, "all"), arguments.views))
