import json

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import manijax
from manijax import train
from manijax.data import DataError, read_image_poses, render_die

POSES = Rotation.random(24, rng=0)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "rgb").mkdir()
    images = np.uint8(255 * np.asarray(render_die(POSES.as_matrix(), 16))[..., 0])
    rows = ["image,qx,qy,qz,qw"]
    for k, (image, q) in enumerate(zip(images, POSES.as_quat())):
        Image.fromarray(image).save(tmp_path / "rgb" / f"{k:06}.png")
        rows.append(",".join([f"rgb/{k:06}.png", *map(str, q)]))
    (tmp_path / "poses.csv").write_text("\n".join([*rows, "rgb/none.png,,,,"]))
    return tmp_path, images


def test_a_table_and_a_bop_file_agree(folder, caplog):
    path, pixels = folder
    from_table = read_image_poses(path, size=16)
    scene = {
        k: [{"obj_id": 5, "cam_R_m2c": (1.002 * r).ravel().tolist()}]
        for k, r in enumerate(POSES.as_matrix())
    }
    scene[3].append({"obj_id": 6, "cam_R_m2c": [1, 0, 0, 0, 1, 0, 0, 0, -1]})
    (path / "scene_gt.json").write_text(json.dumps(scene))
    for images, poses in (from_table, read_image_poses(path, size=16, object_id=5)):
        np.testing.assert_allclose(poses, POSES.as_matrix(), atol=1e-9)
        np.testing.assert_array_equal(images[np.array([7, 0])][..., 1], pixels[[7, 0]])
    assert "dropped 1 row" in caplog.text and "nearest rotation in 24 row" in caplog.text
    with pytest.raises(DataError, match=r"objects \[5, 6\]"):
        read_image_poses(path)
    with pytest.raises(DataError, match="image 3: the matrix is a reflection"):
        read_image_poses(path, object_id=6)
    (path / "rgb" / "000002.png").unlink()
    with pytest.raises(DataError, match="line 4: .* has no image"):
        read_image_poses(path, path / "poses.csv")


def test_a_density_learns_from_images_on_disk(folder, monkeypatch):
    images, poses = read_image_poses(folder[0], size=16)
    monkeypatch.setattr(type(images), "__array__", lambda *_: pytest.fail("read whole"), False)
    config = train.Config(epochs=2, steps_per_epoch=40, batch_size=8)
    model, _ = manijax.learn_density(poses, images, valid=(poses, images), config=config)
    right, wrong = model(images[:]).log_prob(np.stack([poses, poses[::-1]])).mean(1)
    assert right > wrong + 1 and right > -1
