"""Time every command at a usual size and at ten times it: in a new process, and as a warm Python call.

    python benchmarks/everything.py ../shared/data [JOB ...]

Times are also given in yardsticks, measured in the same run. One yardstick is what any method pays for each photo
before its 3D work: stock float32 DETR at 640×480, SAM 2.1 tiny at 1024 px and DINOv2 base at 224 px.
"""

import argparse
import contextlib
import io
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch
from PIL import Image
from transformers import DetrForObjectDetection, Dinov2Model, Sam2Model

import unposed3d
from unposed3d.asset.filming import write_turntable
from unposed3d.datasets import read_cars
from unposed3d.datasets.prepare import prepare
from unposed3d.model.weights import load_model
from unposed3d.runtime.hub import load_pretrained
from unposed3d.scene import read_description
from unposed3d.training.config import load_config
from unposed3d.training.tuning import tune

KITTI_CAMERA = {"intrinsics": [721.5, 721.5, 610, 173], "height": 1.65}


@dataclass(frozen=True)
class Job:
    name: str
    size: str
    arguments: list[object]  # of the command, but for --out
    call: Callable[[Path], object]
    suffix: str = ""  # of the output


def linked(folder: Path, targets: dict[str, Path]) -> Path:
    folder.mkdir(parents=True)
    for name, target in targets.items():
        (folder / name).symlink_to(target.resolve())
    return folder


def reconstruction(size: str, photos: list[Path], refine: bool = True) -> Job:
    arguments = ["reconstruct", *photos, *([] if refine else ["--no-refine"])]
    return Job("reconstruct", size, arguments, lambda out: unposed3d.reconstruct(photos, refine=refine).save(out))


def jobs_at(count: int, data: Path, asset: Path, scratch: Path) -> Iterator[Job]:
    cars = list(read_cars(data / "turntable/val"))
    yield reconstruction(f"{count} × 1 photo", [frame.photo for frame in cars[0].frames[2 : 2 + count]])

    def film(out: Path) -> None:
        write_turntable(unposed3d.Vehicle.load(asset), out, (768, 480), 120 * count, 12.0)

    yield Job("render", f"{count} × 120 frames", ["render", asset, "--frames", 120 * count], film, ".mp4")

    library = linked(scratch / "assets", {f"car{number}": asset for number in range(count)})
    for target in ("nurec", "openscenario"):
        arguments = ["export", library, "--to", target]
        yield Job(
            "export", f"{count} × {target}", arguments, lambda out, to=target: unposed3d.export([library], to, out)
        )

    scene = scratch / "scene.json"
    frames = [{"image": str(path.resolve())} for path in sorted(data.glob("kitti/tracking/image_02/*/*"))[: 3 * count]]
    placed = [{"asset": str(asset), "position": [10 + 7 * number, -3 * number], "heading": 0} for number in range(3)]
    scene.write_text(json.dumps({"camera": KITTI_CAMERA, "frames": frames, "cars": placed}))

    def insert(out: Path) -> None:
        described = read_description(scene)
        unposed3d.insert(described.scene, described.cars).save(out)

    yield Job("insert", f"{count} × 3 frames, 3 cars", ["insert", scene], insert)

    kitti, source = scratch / "kitti", data / "kitti/object"
    for part in source.iterdir():
        linked(kitti / part.name, {path.name: path for path in sorted(part.iterdir())[:count]})
    arguments = ["augment", kitti, "--library", library]
    yield Job("augment", f"{count} × 1 frame", arguments, lambda out: unposed3d.augment(kitti, library, out))

    fleet = scratch / "fleet"
    for car in cars[:count]:
        linked(fleet / car.name, {frame.photo.name: frame.photo for frame in car.frames[2::8]})
    yield Job(
        "batch", f"{count} × 1 car of 2 photos", ["batch", fleet], lambda out: unposed3d.build_library(fleet, out)
    )
    yield Job("prepare", f"{count} × 1 car of 2 photos", ["prepare", fleet], lambda out: prepare(read_cars(fleet), out))

    prepared, config = scratch / "prepared", load_config("bundled", None, steps=2 * count)
    with contextlib.redirect_stdout(io.StringIO()):
        prepare(read_cars(fleet), prepared)
    arguments = ["train", prepared, "--steps", 2 * count]
    yield Job("train", f"{count} × 2 steps", arguments, lambda out: tune([prepared], out, config, load_model()))


def all_jobs(data: Path, scratch: Path) -> list[Job]:
    photo, asset, huge = next(read_cars(data / "turntable/val")).frames[2].photo, scratch / "car", scratch / "huge.jpg"
    unposed3d.reconstruct([photo]).save(asset)
    Image.open(photo).convert("RGB").resize((12_240, 8170)).save(huge)
    jobs = [reconstruction("1 photo, no refinement", [photo], False), reconstruction("100 megapixels", [huge])]
    jobs += [job for count in (1, 10) for job in jobs_at(count, data, asset, scratch / f"inputs-{count}")]
    return sorted(jobs, key=lambda job: job.name)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        call()
    return time.perf_counter() - start


def yardstick() -> float:
    detector = load_pretrained(DetrForObjectDetection, "facebook/detr-resnet-50")
    segmenter = load_pretrained(Sam2Model, "facebook/sam2.1-hiera-tiny")
    encoder = load_pretrained(Dinov2Model, "facebook/dinov2-base")

    @torch.inference_mode()
    def run() -> None:
        detector(torch.rand(1, 3, 480, 640))
        segmenter(torch.rand(1, 3, 1024, 1024), input_boxes=torch.tensor([[[200.0, 300, 800, 700]]]))
        encoder(torch.rand(1, 3, 224, 224))

    return statistics.median([seconds(run) for _ in range(4)][1:])


def in_new_process(*arguments: object) -> tuple[float, float]:
    """Seconds, and the most gigabytes that the process was seen to hold."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "unposed3d", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while True:
        try:
            peak = max(peak, process.memory_info().rss)
            if process.wait(timeout=0.05):
                sys.exit(f"unposed3d {arguments[0]} failed")
            return time.perf_counter() - start, peak / 1e9
        except psutil.TimeoutExpired:
            continue


def main(data: Path, names: list[str], scratch: Path) -> None:
    unit = yardstick()
    print(f"Yardstick: {unit:.2f} s. --help: {min(in_new_process('--help')[0] for _ in range(3)):.2f} s.\n")
    print("| Job | Size | Python, warm | In yardsticks | Command, new process | Its peak memory |\n" + "|---" * 6 + "|")

    def fresh(job: Job) -> Path:
        shutil.rmtree(scratch / "out", ignore_errors=True)
        return scratch / "out" / f"result{job.suffix}"

    for job in (job for job in all_jobs(data, scratch) if job.name in names or not names):
        times: list[float] = []
        while len(times) < 4 and sum(times) < 5:  # the first call of a short job is its warm-up
            times.append(seconds(lambda job=job: job.call(fresh(job))))
        warm, (cold, peak) = statistics.median(times[1:] or times), in_new_process(*job.arguments, "--out", fresh(job))
        print(
            f"| `{job.name}` | {job.size} | {warm:.2f} s | {warm / unit:.2f} | {cold:.1f} s | {peak:.1f} GB |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        main(given.data, given.jobs, Path(directory))
