"""Time photos to a saved asset, warm, beside a yardstick in the same run.

    python benchmarks/reconstruct.py FOLDER

FOLDER holds at least eight photos of one car. The yardstick is what any method pays for each photo before
its 3D work: stock float32 DETR at 640×480, SAM 2.1 tiny at 1024 px and DINOv2 base at 224 px.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from PIL import Image
from transformers import DetrForObjectDetection, Dinov2Model, Sam2Model

import unposed3d
from unposed3d.runtime.hub import load_pretrained


def yardstick() -> Callable[[], None]:
    detector = load_pretrained(DetrForObjectDetection, "facebook/detr-resnet-50")
    segmenter = load_pretrained(Sam2Model, "facebook/sam2.1-hiera-tiny")
    encoder = load_pretrained(Dinov2Model, "facebook/dinov2-base")

    @torch.inference_mode()
    def run() -> None:
        detector(torch.rand(1, 3, 480, 640))
        segmenter(torch.rand(1, 3, 1024, 1024), input_boxes=torch.tensor([[[200.0, 300, 800, 700]]]))
        encoder(torch.rand(1, 3, 224, 224))

    return run


def seconds(job: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main(folder: Path, scratch: Path) -> None:
    photos = sorted(path for path in folder.iterdir() if "mask" not in path.name and path.suffix != ".json")
    one, eight = photos[len(photos) // 8], [photos[index * len(photos) // 8] for index in range(8)]
    large = scratch / "large.jpg"
    Image.open(one).convert("RGB").resize((4242, 2828)).save(large)

    def job(inputs: list[Path], refine: bool = True) -> Callable[[], None]:
        return lambda: unposed3d.reconstruct(inputs, refine=refine).save(scratch / "car", overwrite=True)

    command = [sys.executable, "-m", "unposed3d", "reconstruct", one, "--out", scratch / "car", "--overwrite"]
    cold = seconds(lambda: subprocess.run(command, check=True, capture_output=True), 2)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    measure = yardstick()
    for warm_up in (measure, job([one])):
        warm_up()
    unit = seconds(measure, 3)
    rows = {
        "Yardstick": unit,
        "1 photo, refine=False": seconds(job([one], refine=False), 5),
        "1 photo": seconds(job([one]), 5),
        "1 photo of 12 megapixels": seconds(job([large]), 3),
        "8 photos": seconds(job(eight), 1),
        "64 photos": seconds(job(eight * 8), 1),
        "1 photo, command line, new process": cold,
    }
    for name, taken in rows.items():
        print(f"{name:36} {taken:6.2f} s {taken / unit:6.2f} yardsticks")
    print(f"Peak memory of the new process: {peak / 2**20:.1f} GB (on Linux)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    with tempfile.TemporaryDirectory() as directory:
        main(parser.parse_args().folder, Path(directory))
