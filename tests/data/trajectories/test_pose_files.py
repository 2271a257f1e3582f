import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manijax.data import DataError, read_trajectory, write_tum

ROWS = [
    "10.5 1.5 2 3 0 0 0 1",
    "10.75 1.5 2.25 3 0.6 0 0 0.8",
    "11 1.5 2.5 -3 0 0.28 0 0.96",
]
CLEAN = "\n".join(ROWS)
VALUES = np.loadtxt(ROWS)
EUROC = "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], "
EUROC += "q_RS_z [], v_RS_R_x [m s^-1]\n"


def lines(template):
    fields = ("t", "x", "y", "z", "qx", "qy", "qz", "qw")
    rows = (dict(zip(fields, row), k=k, ns=int(row[0] * 1e9)) for k, row in enumerate(VALUES))
    return "\n".join(template.format(**row) for row in rows)


FORMS = {
    "clean": CLEAN,
    "trailing spaces": CLEAN.replace("\n", " \n") + " ",
    "tabs": CLEAN.replace(" ", "\t"),
    "aligned": "  " + CLEAN.replace(" ", "    "),
    "commas": CLEAN.replace(" ", ", "),
    "trailing commas": "t,x,y,z,qx,qy,qz,qw\n" + lines("{t},{x},{y},{z},{qx},{qy},{qz},{qw},"),
    "decimal commas": CLEAN.replace(" ", ";").replace(".", ","),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "comments": "# ground truth\n# timestamp tx ty tz qx qy qz qw\n" + CLEAN + "\n# end",
    "title": "Flight 7 of 2024\n\nTime TX TY TZ QX QY QZ QW\n" + CLEAN.replace("\n", "\n\n"),
    "shuffled": ",qw,note,Z,Y,X,qz,qy,qx,Time (s)\n"
    + lines('{k},{qw},"a, b",{z},{y},{x},{qz},{qy},{qx},{t}'),
    "flipped": lines("{t} {x} {y} {z} -{qx} -{qy} -{qz} -{qw}"),
    "euroc": EUROC + lines("{ns},{x},{y},{z},{qw},{qx},{qy},{qz}"),
    "euroc, no header": lines("{ns},{x},{y},{z},{qw},{qx},{qy},{qz}" + ",0" * 9),
    "dates": lines("1970-01-01T00:00:{t}Z {x} {y} {z} {qx} {qy} {qz} {qw}"),
    "repeats": "\n".join([ROWS[0], *ROWS]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_poses(read, form):
    trajectory = read(FORMS[form])
    np.testing.assert_allclose(trajectory.times, VALUES[:, 0])
    np.testing.assert_allclose(trajectory.poses[:, :3, 3], VALUES[:, 1:4])
    rotations = Rotation.from_quat(VALUES[:, 4:]).as_matrix()
    np.testing.assert_allclose(trajectory.poses[:, :3, :3], rotations, atol=1e-12)


@pytest.mark.parametrize("text", ["0.5 1 2 3 0 0 0 1 \n", EUROC + "500000000,1,2,3,1,0,0,0"])
def test_one_pose(read, text):
    trajectory = read(text)
    assert trajectory.times.tolist() == [0.5]
    assert trajectory.poses[0, :3].tolist() == [[1, 0, 0, 1], [0, 1, 0, 2], [0, 0, 1, 3]]


def test_kitti_rows_are_timed_by_the_rate(read):
    trajectory = read("0 -1 0 4 1 0 0 5 0 0 1 6\n" * 3, rate=4)
    assert trajectory.times.tolist() == [0, 0.25, 0.5]
    wanted = [[0, -1, 0, 4], [1, 0, 0, 5], [0, 0, 1, 6]]
    np.testing.assert_allclose(trajectory.poses[2, :3], wanted, atol=1e-12)


def test_an_ambiguous_order_needs_the_option(read):
    with pytest.raises(DataError, match="--quaternion-order"):
        read("0 0.8 0.6 0 0")
    pose = read("0 0.8 0.6 0 0", quaternion_order="wxyz").poses[0]
    np.testing.assert_allclose(
        pose[:3], [[1, 0, 0, 0], [0, 0.28, -0.96, 0], [0, 0.96, 0.28, 0]], atol=1e-12
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no data"),
        ("hello\nworld", "line 1: holds no rows"),
        ("# c\n" + CLEAN.replace("2.25", "2.2o"), "line 3: column 3 holds '2.2o'"),
        (CLEAN.replace("10.5", "1o.5"), "line 1: column 1 holds '1o.5'"),
        (CLEAN.replace("2.25", "nan"), "line 2: column 3 holds 'nan'"),
        (CLEAN.replace(" 2.25", ""), "line 2: expected 8 columns, found 7"),
        (CLEAN.replace(" 1.5 2 3", ""), "line 1: expected 8 columns, found 5"),
        (CLEAN + " 4", "line 3: expected 8 columns, found 9"),
        (CLEAN.replace("0 0 0 1", "0 0 0 0"), "line 1: the quaternion is zero"),
        (CLEAN.replace("0.6", "6.0"), "line 2: the quaternion's length"),
        (CLEAN.replace("11 ", "9 "), "line 3: time runs backward"),
        ("-1 0 0 0 0 1 0 0 0 0 1 0", "line 1: the matrix is a reflection"),
        ("2 0 0 0 0 1 0 0 0 0 1 0", "line 1: the matrix is not a rotation"),
        ("1 2 3", "line 1: found 3 columns"),
        ("t x y z qx qy qz wq2\n" + CLEAN, "must name all of qx"),
    ],
)
def test_a_fault_names_the_file_the_line_and_the_cause(read, text, message):
    with pytest.raises(DataError, match=f"poses.txt.*{message}"):
        read(text)


def test_a_file_over_the_limit_is_refused(read):
    with pytest.raises(DataError, match="limit of 10,000,000 lines"):
        read("1\n" * 10_000_001)


def test_repairs_are_counted(read, caplog):
    read("Title\n" + FORMS["repeats"].replace("0.96", "0.97").replace("\n11", "\n\n11"))
    for repair in ("1 line(s) of text", "1 empty row", "quaternion in 1 row", "dropped 1 row"):
        assert repair in caplog.text


def test_what_is_written_reads_back(read, tmp_path):
    trajectory = read(lines("14037152{t} {x}e6 {y} {z} {qx} {qy} {qz} {qw}"))
    write_tum(tmp_path / "out.tum", trajectory)
    back = read_trajectory(tmp_path / "out.tum")
    np.testing.assert_allclose(back.times, trajectory.times, atol=1e-6, rtol=0)
    np.testing.assert_allclose(back.poses, trajectory.poses, atol=1e-8, rtol=0)


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("kitti/04.txt", "read_kitti_poses_file"),
        ("euroc/V1_02_medium.csv", "read_euroc_csv_trajectory"),
        ("tum/freiburg1_xyz-groundtruth.txt", "read_tum_trajectory_file"),
    ],
)
def test_real_files_read_as_in_evo(public_data, name, reader):
    theirs = getattr(pytest.importorskip("evo.tools.file_interface"), reader)(public_data / name)
    ours = read_trajectory(public_data / name)
    np.testing.assert_allclose(ours.poses, theirs.poses_se3, atol=1e-5)
    np.testing.assert_allclose(
        ours.times, getattr(theirs, "timestamps", ours.times), atol=1e-6, rtol=0
    )
