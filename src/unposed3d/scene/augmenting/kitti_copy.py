"""Writing a KITTI object data set as OpenPCDet and MMDetection3D read it."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from unposed3d.datasets.kitti.calibration import format_calibration, read_calibration
from unposed3d.datasets.kitti.frames import LIDAR_POINT, KittiFrame, kitti_folders, object_frames
from unposed3d.datasets.kitti.labels import DONT_CARE, Label, format_label, read_labels
from unposed3d.datasets.parsing import read_lines
from unposed3d.photos.images import open_image
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import atomic_file
from unposed3d.runtime.reading import reading
from unposed3d.scene.kitti_rows import dont_care
from unposed3d.scene.saving import PNG_EFFORT

SPLITS_FOLDER, RECORDS_FOLDER = "ImageSets", "inserted"
SPLITS = ("train", "val", "trainval", "test")
OFFICIAL_FRAMES = 7481  # labelled ones, of which about half are everyone's validation set


@dataclass(frozen=True)
class Source:
    labelled: list[KittiFrame]
    testing: list[KittiFrame]
    splits: dict[str, list[str]]  # train, val and test
    has_splits: bool  # or else every labelled frame is taken to be for training

    @staticmethod
    def open(root: Path, splits: Path | None = None) -> Source:
        """With every calibration, label and sweep checked, so that a run of hours doesn't stop at one."""
        folder = next((folder for folder in kitti_folders(root) if object_frames(folder)), None)
        if folder is None:
            raise InputError(f"{root} is not KITTI's object data set: found no images in image_2 or training/image_2")
        home = folder.absolute().parent if folder.absolute().name == "training" else folder
        labelled, testing = object_frames(folder), object_frames(home / "testing")
        splits = splits or next(
            (
                place / SPLITS_FOLDER
                for place in (home, root, home.absolute().parent)
                if (place / SPLITS_FOLDER).is_dir()
            ),
            None,
        )
        names = {"train": [frame.name for frame in labelled], "val": [], "test": [frame.name for frame in testing]}
        if len(set(names["train"])) < len(labelled):
            raise InputError(f"{labelled[0].image.parent} holds two images of one name")
        if splits:
            names |= _read_splits(splits, set(names["train"]))
        elif len(labelled) >= OFFICIAL_FRAMES:
            raise InputError(
                f"{root} is all of KITTI and has no {SPLITS_FOLDER}, so its validation frames would be altered too; "
                "give --splits a folder with train.txt and val.txt, such as OpenPCDet's data/kitti/ImageSets"
            )
        for frame in (*labelled, *testing):
            read_calibration(frame.calibration)
            if not frame.lidar.is_file():
                raise InputError(f"the lidar sweep {frame.lidar} is missing")
            if frame.lidar.stat().st_size % LIDAR_POINT.itemsize:
                raise InputError(f"the lidar sweep {frame.lidar} is cut off, or its points aren't four float32 each")
        for frame in labelled:
            read_labels(frame.labels)
        return Source(labelled, testing, names, splits is not None)


def _read_splits(folder: Path, known: set[str]) -> dict[str, list[str]]:
    splits = {}
    for split in ("train", "val"):
        file = folder / f"{split}.txt"
        splits[split] = [name for _, name in read_lines(file)] if split == "train" or file.exists() else []
        if unknown := [name for name in splits[split] if name not in known]:
            raise InputError(f"{file} lists the frame {unknown[0]}, which has no image")
    if shared := sorted(set(splits["train"]) & set(splits["val"])):
        raise InputError(f"the frame {shared[0]} is in both train.txt and val.txt of {folder}")
    return splits


def write_splits(source: Source, out: Path) -> None:
    for split, names in (source.splits | {"trainval": source.splits["train"] + source.splits["val"]}).items():
        write_text(out / SPLITS_FOLDER / f"{split}.txt", "".join(f"{name}\n" for name in names))


def target_of(frame: KittiFrame, folder: Path) -> KittiFrame:
    kinds = {"image_2": "png", "calib": "txt", "label_2": "txt", "velodyne": "bin"}
    image, calibration, labels, lidar = (folder / kind / f"{frame.name}.{suffix}" for kind, suffix in kinds.items())
    return KittiFrame(image, calibration, labels, lidar)


def plane_of(frame: KittiFrame) -> Path:
    return frame.calibration.parent.with_name("planes") / frame.calibration.name


def records_of(target: KittiFrame) -> tuple[Path, Path]:
    """The labels and the instance mask of a filled frame's new cars."""
    folder = target.image.parent.with_name(RECORDS_FOLDER)
    return folder / f"{target.name}.json", folder / f"{target.name}.png"


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as draft:
        draft.write_bytes(text.encode(errors="surrogateescape"))


def write_png(path: Path, image: Image.Image) -> None:
    with atomic_file(path) as draft:
        image.save(draft, "PNG", compress_level=PNG_EFFORT)


def _copy(source: Path, target: Path) -> None:
    with atomic_file(target) as draft:
        shutil.copyfile(source, draft)


def copy_sensors(frame: KittiFrame, target: KittiFrame) -> None:
    """The picture and the sweep, unchanged."""
    _copy(frame.lidar, target.lidar)
    if frame.image.suffix.lower() == ".png":
        _copy(frame.image, target.image)
    else:
        write_png(target.image, open_image(frame.image, str(frame.image)).convert("RGB"))


def copy_geometry(frame: KittiFrame, target: KittiFrame) -> None:
    """Any road plane, and then the calibration: in KITTI's own spelling, since detectors read it by position."""
    if plane_of(frame).exists():
        _copy(plane_of(frame), plane_of(target))
    text = format_calibration(read_calibration(frame.calibration))
    with reading(frame.calibration):
        original = frame.calibration.read_bytes().decode(errors="replace")
    write_text(target.calibration, original if original.rstrip() == text.rstrip() else text)


def write_labels(frame: KittiFrame, target: KittiFrame, updated: Sequence[Label], added: Sequence[Label]) -> None:
    """The frame's rows, as they were unless `updated` differs, then the `added` ones, then DontCare rows."""
    before = zip(read_labels(frame.labels), read_lines(frame.labels), updated, strict=True)
    rows = [(new, " ".join(text.split()) if new == old else format_label(new)) for old, (_, text), new in before]
    score = " 1.0" if any(label.score is not None for label in updated) else ""  # every row has one, or none has
    rows += [(label, format_label(label) + score) for label in added]
    if not rows:  # OpenPCDet can't read an empty file
        rows = [(nothing := dont_care((0, 0, 0, 0)), format_label(nothing))]
    rows.sort(key=lambda row: row[0].kind == DONT_CARE)
    write_text(target.labels, "".join(f"{text}\n" for _, text in rows))
