"""``manijax pose fit``, ``predict`` and ``evaluate``."""

import logging
import re
from dataclasses import asdict, replace
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tyro.conf import Positional

from manijax._core.text import counted
from manijax.cli import outputs
from manijax.cli.models import claim, load_as
from manijax.cli.reading import AS_LABELLED, ImageFlags, Reading

if TYPE_CHECKING:
    from manijax.data import Photographs
    from manijax.pose import Estimator

Convention = Literal["opencv", "opengl", "opencv-inverse", "opengl-inverse"]


def _load(path: Path) -> "Estimator":
    from manijax.pose import Estimator

    return load_as(Estimator, path, "manijax pose fit")


def _read(
    folder: Path, table: Path | None, frames: str | None, reading: Reading, **more: Any
) -> "Photographs":
    from manijax.data import read_photographs

    if frames is not None:
        if not re.fullmatch(r"(-?\d+)?:(-?\d+)?(:[1-9]\d*)?", frames):
            raise ValueError(f"--frames takes START:STOP or START:STOP:STEP, got {frames!r}")
        more["frames"] = slice(*(int(part) if part else None for part in frames.split(":")))
    return read_photographs(folder, table, **more, **asdict(reading))


def _known(model: "Estimator", photographs: "Photographs") -> "Photographs":
    """A scene may hold more objects than the model was fitted to."""
    known = [name in model.objects for name in photographs.objects]
    if any(known) and not all(known):
        logging.getLogger("manijax").warning(
            "left out %d row(s) of objects that the model lacks", known.count(False)
        )
        return photographs[known]
    return photographs


def fit(
    folder: Positional[Path],
    out: Path,
    poses: Path | None = None,
    backbone: str = "resnet18",
    symmetry: str | None = None,
    objects: tuple[str, ...] = (),
    frames: str | None = None,
    split: Literal["frame", "sequence"] | None = None,
    size: int = 64,
    steps: int | None = None,
    roll: float = 24,
    convention: Convention | None = None,
    seed: int = 0,
    overwrite: bool = False,
    reading: ImageFlags = AS_LABELLED,
) -> None:
    """Learn an object's orientation from photographs. If stopped, the same command resumes.

    For example: manijax pose fit photos --poses photos/train.csv --out model

    Args:
        folder: The images; or a BOP scene, split or data set.
        out: The folder to save the model in.
        poses: A table of image, qx, qy, qz, qw. By default, poses.csv or BOP's files.
        backbone: resnet18, resnet50, dinov2-small, or a folder with such weights.
        symmetry: A group, such as C2, D6, O or C4:y; an axis that every turn is about, such as z;
            Dinf for a cylinder; or none. By default, what BOP's models_info.json says.
        objects: The objects to learn, if not all.
        frames: The images to use, as START:STOP:STEP, counted from 0 as they are listed.
        split: Hold out single frames, or whole sequences. By default, sequences if there are four.
        size: The side of a crop, in pixels. The time grows with its square.
        steps: Training steps. By default 1,500 for a few hundred images, and more for more.
        roll: How many degrees images are turned in training, either way.
        convention: What the poses mean. By default opencv: object to camera, with y down.
        seed: The same seed gives the same model.
        overwrite: Replace a model that is already in the folder.
    """
    with claim(out, overwrite, resumes=True) as target:
        from manijax import pose
        from manijax.pose.evaluation import table

        photographs = _read(folder, poses, frames, reading, objects=objects)
        settings: dict[str, Any] = {"backbone": backbone, "symmetry": symmetry, "size": size}
        settings |= {"steps": steps, "split": split, "roll_deg": roll}
        settings |= {"convention": convention, "seed": seed}
        count = len(set(photographs.objects))
        print(f"{folder}: {len(photographs):,} poses of {counted(count, 'object')}", flush=True)
        model = target.fit(lambda state: pose.fit(photographs, checkpoint=state, **settings))
    about = model.about
    print(f"Images: {about['images']}.")
    for name, symmetric in about["symmetry"].items():
        if symmetric != "none":
            whose = f" of object {name}" if count > 1 else ""
            print(f"Symmetry{whose}: {symmetric}.")
    mixture = (f"{share:.0%} {name}" for name, share in about["weights"].items())
    print(f"The model is {' and '.join(mixture)}.")
    print(f"On the held-out images, which also set the radii:\n{table(about['held_out'])}")
    print(f"Saved {out}")


def predict(
    model: Positional[Path],
    images: Positional[list[Path]],
    out: Path,
    modes: Path | None = None,
    sheet: Path | None = None,
    sheet_size: int = 24,
    boxes: Path | None = None,
    objects: tuple[str, ...] = (),
    frames: str | None = None,
    overwrite: bool = False,
    reading: ImageFlags = AS_LABELLED,
) -> None:
    """Write each image's pose, and the radius around it that holds the truth 9 times in 10.

    For example: manijax pose predict model new_photos --out predicted.csv --sheet sheet.png

    Args:
        model: A folder from `manijax pose fit`.
        images: Image files, folders of them, or BOP scenes.
        out: The CSV file to write: image, qx, qy, qz, qw, radius_90_deg.
        modes: A CSV file to write, with the distinct poses that each image allows, and weights.
        sheet: An image file to draw the least certain predictions in.
        sheet_size: How many images the sheet shows.
        boxes: A table of the folder's images, with bbox_x, bbox_y, bbox_w and bbox_h; and with
            the camera's fx, fy, cx and cy, if the model was fitted with those.
        objects: The objects to take from a BOP scene; or the one that the images show.
        frames: A folder's images to use, as START:STOP:STEP, counted from 0.
        overwrite: Replace output files that exist.
    """
    from manijax import pose
    from manijax.data import DataError, Photographs

    if not images:
        raise ValueError("give an image, or a folder of images")
    parts = []
    for path in images:
        if path.is_dir():
            found = _read(path, boxes, frames, reading, objects=objects, posed=False)
            parts.append(found if len(images) == 1 else replace(found, names=found.paths))
        elif not path.exists():
            raise DataError(path, "there is no such file or folder")
        elif boxes or frames or len(objects) > 1:
            raise DataError(
                path, "is no folder, so it takes no --boxes or --frames, and one object"
            )
        else:
            found = Photographs([path], objects=objects or None)
            parts.append(replace(found, exif=reading.exif, bit_depth=reading.bit_depth))
    estimator = _load(model)
    photographs = _known(estimator, Photographs.join(parts))
    outputs.image_format(sheet)
    inputs = [model, *set(photographs.paths), *photographs.label_files]
    with outputs.writing(out, modes, sheet, inputs=inputs, overwrite=overwrite):
        predicted = pose.predict(estimator, photographs, modes=64 if modes else 0)
        predicted.write(out)
        if modes:
            predicted.write_modes(modes)
        if sheet:
            figure = pose.contact_sheet(estimator, photographs, predicted.radius_deg, sheet_size)
            outputs.save_figure(sheet, figure)
        print(f"Wrote {len(photographs):,} poses to {out}")


def evaluate(
    model: Positional[Path],
    folder: Positional[Path],
    poses: Path | None = None,
    json: bool = False,
    sheet: Path | None = None,
    sheet_size: int = 24,
    objects: tuple[str, ...] = (),
    frames: str | None = None,
    convention: Convention | None = None,
    overwrite: bool = False,
    reading: ImageFlags = AS_LABELLED,
) -> None:
    """Print the errors and the radii's coverage, of the model and of each of its methods.

    For example: manijax pose evaluate model photos --poses photos/test.csv --sheet worst.png

    Args:
        model: A folder from `manijax pose fit`.
        folder: Images that the model was not fitted to; or a BOP scene, split or data set.
        poses: A table of image, qx, qy, qz, qw. By default, poses.csv or BOP's files.
        json: Print a flat JSON map instead.
        sheet: An image file to draw the worst predictions in.
        sheet_size: How many images the sheet shows.
        objects: The objects to take from a BOP scene; or the one that the images show.
        frames: The images to use, as START:STOP:STEP, counted from 0 as they are listed.
        convention: What the poses mean. By default opencv in BOP files, and else the model's own.
        overwrite: Replace the sheet if it exists.
    """
    from manijax import pose

    estimator = _load(model)
    photographs = _known(estimator, _read(folder, poses, frames, reading, objects=objects))
    if convention:
        photographs = replace(photographs, conventions=convention)
    outputs.image_format(sheet)
    inputs = [model, *set(photographs.paths), *photographs.label_files]
    with outputs.writing(sheet, inputs=inputs, overwrite=overwrite):
        result = pose.evaluate(estimator, photographs)
        print(dumps(result.metrics(), indent=1) if json else result)
        if sheet:
            figure = pose.contact_sheet(estimator, photographs, result.errors_deg, sheet_size)
            outputs.save_figure(sheet, figure)
