"""Time a batch beside warm single calls in the same run, and compare its peak memory for few cars and for all.

    python benchmarks/batch.py FOLDER

FOLDER holds a subfolder of photos for each car. A batch's time runs from starting the command to its exit.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def run_batch(cars: list[Path], scratch: Path, views: int) -> None:
    source, library = scratch / "source", scratch / "library"
    source.mkdir(parents=True)
    for car in cars:
        (source / car.name).symlink_to(car.resolve())
    start = time.perf_counter()
    command = [sys.executable, "-m", "unposed3d", "batch", source, "--out", library, "--views", str(views)]
    _, _, usage = os.wait4(subprocess.Popen(command).pid, 0)
    each, built = (time.perf_counter() - start) / len(cars), len(list(library.glob("*/vehicle.json")))
    print(f"Batch of {len(cars)} ({built} built): {each:.2f} s a car, peak {usage.ru_maxrss / 2**20:.2f} GB (on Linux)")


def run_single_calls(cars: list[Path], scratch: Path, views: int) -> None:
    # Imported after the batches, since a child's peak memory starts from its parent's.
    import unposed3d
    from unposed3d.datasets.folders import read_car
    from unposed3d.library.views import best_views

    frames = [read_car(car).frames for car in cars]
    unposed3d.reconstruct([frames[0][0].photo])
    for label, chosen in (("the batch's views", [best_views(own, views) for own in frames]), ("all photos", frames)):
        start = time.perf_counter()
        for own in chosen:
            masks = [frame.mask for frame in own]
            unposed3d.reconstruct([frame.photo for frame in own], masks=masks).save(scratch / "car", overwrite=True)
        print(f"Warm single calls on {label}: {(time.perf_counter() - start) / len(cars):.2f} s a car")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--few", type=int, default=10, help="cars in the small batch and in the single calls")
    parser.add_argument("--views", type=int, default=8)
    arguments = parser.parse_args()
    every_car = sorted(path for path in arguments.folder.iterdir() if path.is_dir())
    few_cars = [every_car[number * len(every_car) // arguments.few] for number in range(arguments.few)]
    with tempfile.TemporaryDirectory() as directory:
        run_batch(few_cars, Path(directory, "few"), arguments.views)
        run_batch(every_car, Path(directory, "all"), arguments.views)
        run_single_calls(few_cars, Path(directory), arguments.views)
