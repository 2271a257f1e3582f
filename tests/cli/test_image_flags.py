from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from manijax.cli import main
from tests.pose import photos

MODEL = Path(__file__).parents[1] / "fixtures/format2/pose_estimator"


def test_a_twelve_bit_copy_gets_the_same_pose_with_the_flag_that_is_asked_for(tmp_path, capsys):
    plain = photos.folder(tmp_path / "photos", photos.poses(1, 0)) / "000.png"
    grey = np.asarray(Image.open(plain).convert("L"))
    Image.fromarray(grey).save(plain)
    deep = tmp_path / "deep.png"
    Image.fromarray(np.rint(grey * (4095 / 255)).astype(np.uint16)).save(deep)
    out = tmp_path / "poses.csv"
    command = ["pose", "predict", *map(str, (MODEL, plain, deep)), "--out", str(out)]
    command += ["--objects", "mug"]
    with pytest.raises(SystemExit, match="2"):
        main(command)
    assert "--bit-depth 12" in " ".join(capsys.readouterr().err.split())
    main([*command, "--bit-depth", "12"])
    quaternions = pd.read_csv(out)[["qx", "qy", "qz", "qw"]].to_numpy()
    np.testing.assert_allclose(quaternions[0], quaternions[1], atol=1e-4)
