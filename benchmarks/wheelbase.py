"""The error of the wheelbase as a share of the length, on posed cars whose transforms.json lists one.

    python benchmarks/wheelbase.py CARS [--photos 1 4] [--every N]

The photos are those that `unposed3d evaluate` uses.
"""

import argparse
import json
import statistics
from pathlib import Path

import unposed3d
from unposed3d.datasets import read_posed_cars
from unposed3d.evaluation.turntable import input_frames


def main(cars: Path, photos: list[int], every: int) -> None:
    shares, errors = [], {count: [] for count in photos}
    for rank, car in enumerate(read_posed_cars(cars)[::every]):
        listed = json.loads((cars / car.name / "transforms.json").read_bytes())["vehicle"]
        if "wheelbase" not in listed:
            continue
        shares.append(listed["wheelbase"] / listed["length"])
        for count in photos:
            inputs = input_frames(count, rank, len(car.frames))
            vehicle = unposed3d.reconstruct([car.frames[index].photo for index in inputs])
            errors[count].append(vehicle.wheelbase / vehicle.length / shares[-1] - 1)
    rows = {f"{count} photos": values for count, values in errors.items()}
    rows["The median share"] = [statistics.median(shares) / share - 1 for share in shares]
    print(f"{len(shares)} cars: mean error, worst error, bias")
    for name, values in rows.items():
        sizes = [abs(value) for value in values]
        print(f"{name:18} {statistics.fmean(sizes):6.2%} {max(sizes):6.2%} {statistics.fmean(values):+6.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cars", type=Path)
    parser.add_argument("--photos", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--every", type=int, default=1, help="use every Nth car")
    main(**vars(parser.parse_args()))
