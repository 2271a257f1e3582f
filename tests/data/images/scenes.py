"""A small BOP scene whose objects are patches of pure colour."""

import json

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

POSES = Rotation.random(4, rng=0).as_matrix()
K = np.array([[100.0, 0, 60], [0, 120, 40], [0, 0, 1]])
BOXES = [[10, 10, 20, 10], [80, 50, 10, 20], [50, 30, 10, 10], [-1, -1, -1, -1]]


def write_scene(folder, level=200, images="rgb", suffix=""):
    """Two instances of object 1, one of object 2, and one of object 1 that is hidden."""
    (folder / images).mkdir(parents=True)
    pixels = np.zeros((80, 120, 3), np.uint8)
    for k, (x, y, w, h) in enumerate(BOXES[:3]):
        pixels[y : y + h, x : x + w, k] = level
    Image.fromarray(pixels).save(folder / images / "000007.png")
    entries = [{"obj_id": k, "cam_R_m2c": r.ravel().tolist()} for k, r in zip((1, 1, 2, 1), POSES)]
    infos = [{"bbox_obj": box, "visib_fract": v} for box, v in zip(BOXES, (1, 0.4, 1, 0))]
    files = {"gt": entries, "gt_info": infos, "camera": {"cam_K": K.ravel().tolist()}}
    for name, content in files.items():
        (folder / f"scene_{name}{suffix}.json").write_text(json.dumps({"7": content}))
    return folder


def centres(photographs):
    """The colour in the middle of each crop."""
    return photographs.crops(15)[:][:, 7, 7]


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags
