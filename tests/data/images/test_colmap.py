import struct

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from manijax.data import DataError, read_photographs
from tests.data.images.scenes import POSES, exif

NAMES = ["day 1/b.png", "day 1/a.png", "day 2/a.png"]
QUATERNIONS = Rotation.from_matrix(POSES).as_quat(scalar_first=True)
POINTS = [[(1.5, 2.5, -1), (3.0, 4.0, 7)], [], [(1.0, 1.0, 3)]]


def write_model(folder, suffix):
    text = "# Image list with two lines of data per image:\n"
    binary = struct.pack("<Q", len(NAMES))
    for k, (name, q, points) in enumerate(zip(NAMES, QUATERNIONS, POINTS)):
        text += f"{k + 1} {' '.join(map(str, q))} 0 0 1 1 {name}\n"
        text += " ".join(str(number) for point in points for number in point) + "\n"
        binary += struct.pack("<I7dI", k + 1, *q, 0, 0, 1, 1) + name.encode() + b"\0"
        binary += struct.pack("<Q", len(points))
        binary += b"".join(struct.pack("<ddq", *point) for point in points)
    folder.mkdir(parents=True)
    (folder / f"cameras{suffix}").touch()
    (folder / f"images{suffix}").write_bytes(binary if suffix == ".bin" else text.encode())
    return folder / f"images{suffix}"


@pytest.fixture
def project(tmp_path):
    for name in NAMES:
        (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(tmp_path / "images" / name)
    return tmp_path


@pytest.mark.parametrize("suffix", [".txt", ".bin"])
def test_a_model_is_read_in_the_order_of_its_names(project, suffix):
    path = write_model(project / "sparse/0", suffix)
    for folder, poses in ((project, None), (project, "sparse/0"), (project / "images", path)):
        found = read_photographs(folder, poses)
        np.testing.assert_allclose(found.poses, POSES[[1, 0, 2]], atol=1e-9)
        assert [name.removeprefix("images/") for name in found.names] == sorted(NAMES)
        assert len(set(found.sequences)) == 2 and set(found.conventions) == {"opencv"}
    write_model(project / "sparse/1", suffix)
    with pytest.raises(DataError, match="several COLMAP models.*sparse/1"):
        read_photographs(project)
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(DataError, match=path.name):
        read_photographs(project, path)


@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_a_pose_turns_with_its_image(project, orientation):
    """A dot to the right of the stored picture's centre stays where the pose says that it is."""
    write_model(project / "sparse/0", ".txt")
    pixels = np.zeros((5, 5), np.uint8)
    pixels[2, 4] = 255
    Image.fromarray(pixels).save(project / "images" / NAMES[1], exif=exif(orientation))
    in_world = POSES[1].T @ [2, 0, 0]
    for stated in (None, "ignore"):
        found = read_photographs(project, exif=stated)
        x, y, _ = np.rint(found.poses[0] @ in_world).astype(int)
        assert found.crops(5)[0][2 + y, 2 + x, 0] == 255


def test_a_list_without_its_lines_of_points_is_refused(project):
    path = write_model(project / "sparse/0", ".txt")
    path.write_text("".join(line for line in path.open() if "png" in line))
    with pytest.raises(DataError, match="line 2: needs a line of points"):
        read_photographs(project)
