import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from manijax.cli import main
from manijax.data import DataError, read_points, write_points
from manijax.data.points import write_scores
from manijax.geometry import SO3, Product, Sphere, Torus

TURNS = Rotation.random(8, rng=0)
Q = TURNS.as_quat(canonical=True)
UNIT = TURNS.as_matrix()[:, 0]
LAT, LON = np.linspace(-80, 70, 8), np.linspace(-170, 160, 8)
WIND = np.linspace(10, 350, 8)


def place(lat, lon):
    return Rotation.from_euler("ZY", np.c_[lon, -lat], degrees=True).apply([1, 0, 0])


def same_angles(radians, degrees):
    return np.allclose(np.exp(1j * radians), np.exp(1j * np.radians(degrees)))


@pytest.fixture
def table(tmp_path):
    def write(header, *columns, name="table.csv"):
        rows = pd.concat([pd.DataFrame(c) for c in columns], axis=1) if columns else pd.DataFrame()
        top = header + "\n" if header else ""
        (tmp_path / name).write_text(top + rows.to_csv(header=False, index=False))
        return tmp_path / name

    return write


def kinds(read):
    return [factor["kind"] for factor in read.layout["factors"]]


def test_a_product_is_in_the_spaces_own_layout(table):
    path = table("wind,qw,qx,qy,qz,nx,ny,nz,lon,lat", WIND, Q[:, [3, 0, 1, 2]], UNIT, LON, LAT)
    read = read_points(path, angles="wind")
    assert read.space == Product(Sphere(3), Sphere(3), SO3(), Torus(1))
    assert kinds(read) == ["place", "direction", "rotation", "angles"]
    where, normal, turn, wind = read.space.split(read.points)
    np.testing.assert_allclose(where, place(LAT, LON), atol=1e-6)
    np.testing.assert_allclose(normal, UNIT, atol=1e-6)
    np.testing.assert_allclose(turn, TURNS.as_matrix(), atol=1e-6)
    np.testing.assert_allclose(wind[:, 0], np.radians(np.where(WIND > 180, WIND - 360, WIND)), 1e-6)
    assert kinds(read_points(path, given=["lat", "lon"], ignore="nx")) == ["rotation"]


def test_two_joints_are_two_rotations_and_a_position_is_no_direction(table):
    header = ",".join(f"{joint}_q{axis}" for joint in ("hip", "knee") for axis in "xyzw")
    read = read_points(table(f"{header},x,y,z", Q, Q[::-1], 3 * UNIT))
    assert read.space == Product(SO3(), SO3())
    np.testing.assert_allclose(read.points[:, 9:], TURNS.as_matrix()[::-1].reshape(8, 9))
    assert kinds(read_points(table(header, Q, Q[::-1]), symmetry="m-3m")) == ["crystal"] * 2


def test_one_stations_place_is_left_out(table, caplog):
    read = read_points(table("lat,lon,wind", [50.5] * 8, [3.5] * 8, WIND), angles="wind")
    assert read.space == Torus(1) and "same in every row" in caplog.text


def test_a_unit_vector_beside_a_place_is_asked_about(table):
    path = table("lat,lon,x,y,z", LAT, LON, place(LAT, LON))
    with pytest.raises(DataError, match="x, y, z have length 1.*--ignore x"):
        read_points(path)
    assert kinds(read_points(path, ignore="x")) == ["place"]


def test_trend_and_plunge_are_an_axis(table):
    path = table("Trend,Plunge\n90,0\n0,90\n180,45")
    read = read_points(path)
    assert (kinds(read), read.symmetry) == (["axis"], "axis")
    np.testing.assert_allclose(
        read.points, [[1, 0, 0], [0, 0, -1], [0, -(0.5**0.5), -(0.5**0.5)]], atol=1e-12
    )
    assert read_points(path, symmetry="none").symmetry is None
    write_points(path, -read.points[2:], read.layout)
    assert path.read_text() == "Trend,Plunge\n180,45\n"


@pytest.mark.parametrize(
    "header, values, options",
    [
        ("lon,lat", np.c_[LON, LAT], {}),
        ("lat,lon", np.c_[LAT, WIND], {}),
        ("Latitude (S),Longitude (W)", np.c_[LAT, WIND], {}),
        ("lat_rad,lon_rad", np.radians(np.c_[LAT, LON]), {}),
        ("vx,vy,vz", UNIT, {}),
        ("dec,inc", np.c_[WIND, LAT], {}),
        ("strike,dip", np.c_[WIND, abs(LAT)], {}),
        ("Dip,Dip Direction", np.c_[abs(LAT), WIND], {}),
        ("a,b", np.c_[LON, abs(LAT)], {"columns": "strike=a,dip=b"}),
        ("az", WIND[:, None] / 2, {"angles": "az", "symmetry": "axis"}),
        ("phi,psi", np.c_[LON, WIND], {"angles": ["psi", "phi"]}),
        ("a,b", np.radians(np.c_[LON, WIND]), {"angles": "a,b", "angle_unit": "rad"}),
        ("Q1,Q2,Q3,Q4", Q[:, [3, 0, 1, 2]], {"quaternion_order": "wxyz"}),
        ("roll,pitch,yaw", TURNS.as_euler("xyz", degrees=True), {"euler": "ZYX"}),
        ("phi1,Phi,phi2", TURNS.as_euler("ZXZ", degrees=True) % 360, {"symmetry": "m-3m"}),
        ("Euler1,Euler2,Euler3", TURNS.as_euler("ZXZ", degrees=True), {"symmetry": "6/mmm"}),
        ("rotvec_x,rotvec_y,rotvec_z", TURNS.as_rotvec(), {"angle_unit": "rad"}),
        ("r11,r21,r31,r12,r22,r32,r13,r23,r33", TURNS.as_matrix().reshape(8, 9), {}),
    ],
)
def test_points_are_written_as_they_came_and_read_again_with_no_options(
    table, tmp_path, header, values, options
):
    read = read_points(table(header, values), **options)
    layout = json.loads(json.dumps(read.layout))
    write_points(tmp_path / "out.csv", read.points, layout)
    written = pd.read_csv(tmp_path / "out.csv")
    assert ",".join(written.columns) == header
    np.testing.assert_allclose(written, values, atol=1e-6)
    again = read_points(tmp_path / "out.csv", layout=layout)
    np.testing.assert_allclose(again.points, read.points, atol=1e-7)
    assert again.symmetry == read.symmetry


@pytest.mark.parametrize(
    "name, scale",
    [
        ("omega (rad)", 1),
        ("omega\nrad", 1),
        ("wind_rad", 1),
        ("phi [radians]", 1),
        ("wind_dir_10m", 180 / np.pi),
        ("psi (i+1)", 180 / np.pi),
        ("dir (degrees true)", 180 / np.pi),
        ("dir (0-360)", 180 / np.pi),
    ],
)
def test_an_angles_unit_is_its_headers(table, name, scale):
    header = "\n".join(f"{line},{other}" for line, other in zip(name.split("\n"), ("z", "m")))
    read = read_points(table(header, np.radians(WIND) * scale, LAT), angles=1)
    assert same_angles(read.points[:, 0], WIND)


def test_doubtful_angles(table, pasted):
    path = table("wind", np.radians(WIND))
    read = read_points(path, **pasted(read_points, path, angles="wind"))
    assert same_angles(read.points[:, 0], WIND)
    read = read_points(path, angles="wind", angle_unit="deg")
    assert same_angles(read.points[:, 0], np.radians(WIND))
    read = read_points(table("wind", [*WIND, 999]), angles="wind")
    assert read.rows.tolist() == [True] * 8 + [False]
    assert not read_points(table("phi", [*LON, 360]), angles="phi").rows[-1]
    assert read_points(table("wind", [*WIND, 360]), angles="wind").rows[-1]
    with pytest.raises(DataError, match="'gon', which is not a known unit"):
        read_points(table("wind (gon),n", WIND, WIND), angles="wind")


def test_a_plane_is_its_pole(table, caplog):
    # A plane that dips 30° to the east has its lower pole steeply to the west.
    poles = [[-0.5, 0, -(0.75**0.5)], [0, 1, 0]]
    for text in "dip_dir,dip\n90,30\n180,90", "strike,dip,dipdir\n0,30,E\n90,90,SE":
        assert "right-hand rule" not in caplog.text
        read = read_points(table(text))
        np.testing.assert_allclose(read.points, poles, atol=1e-12)
    assert read.symmetry == "axis" and "right-hand rule" in caplog.text


@pytest.mark.parametrize(
    "header, rest, mark, options",
    [
        *(("wind", WIND, mark, {"angles": 1}) for mark in (-1, -9, -99, 888, "VRB", "calm", "--")),
        ("lat,lon", LAT, -999, {}),
        ("lat,lon", LAT, 99.9, {}),
        ("strike,dip", abs(LAT), 999, {}),
    ],
)
def test_marks_are_left_out_by_name(table, caplog, header, rest, mark, options):
    others = [[*abs(LAT), 5]] * header.count(",")
    read = read_points(table(header, [*rest, mark], *others), **options)
    assert read.rows.tolist() == [True] * 8 + [False] and str(mark) in caplog.text


@pytest.mark.parametrize(
    "rest, mark",
    [(LAT / 4, -9999), (LAT / 4, 999), (LAT / 4, 9.97e36), (100 * WIND, -999), (WIND / 9 + 5, 99)],
)
def test_among_given_numbers_only_the_user_makes_a_mark(table, pasted, rest, mark):
    path = table("t,a", [*rest, mark], [*abs(LAT), 5])
    if 0 < mark < 1000:
        assert read_points(path, given="t", angles="a").given["t"][-1] == mark
    else:
        assert pasted(read_points, path, given="t", angles="a")["missing"] == f"t={mark:g}"
    assert read_points(path, given="t", angles="a", missing="none").given["t"][-1] == mark
    for missing in (mark, f"t={mark:g}"):
        read = read_points(path, given="t", angles="a", missing=missing)
        assert read.rows.tolist() == [True] * 8 + [False]
        assert not read_points(path, layout=read.layout).rows[-1]


def test_values_that_only_look_like_marks_are_kept(table, caplog):
    path = table("a,p,t", [*LON, -99], [*(1000 + LAT), 999], [*LAT, -99])
    read = read_points(path, angles="a", given="p,t")
    assert read.rows.all() and not caplog.text
    # Two rows have no range to speak of, so the model's is used.
    second = read_points(table("a,p,t\n1,999,-99\n2,9999,0"), layout=read.layout)
    assert second.rows.tolist() == [True, False]
    assert read_points(table("a", [*range(0, 180, 5), -99]), angles="a").rows.all()


def test_places_in_radians_are_asked_about(table, caplog):
    read_points(table("lat,lon", LAT / 20, LON / 50))
    path = table("lat,lon", np.radians(LAT), np.radians(LON))
    np.testing.assert_allclose(read_points(path, angle_unit="rad").points, place(LAT, LON))
    assert not caplog.text
    with pytest.raises(DataError, match="like radians: give --angle-unit rad"):
        read_points(path)


@pytest.mark.parametrize(
    "header, others", [("wd", ()), ("", ()), ("wd,site", ["abcde"]), ("wd (rad),n", [range(5)])]
)
def test_compass_points(table, header, others):
    path = table(header, ["N", "ssw", "North-East", "VRB", "West"], *map(list, others))
    read = read_points(path, angles=1)
    assert same_angles(read.points[:, 0], [0, 202.5, 45, 270]) and not read.rows[3]
    assert read.layout["factors"][0]["compass"]
    np.testing.assert_allclose(read_points(path, layout=read.layout).points, read.points)


def test_a_number_among_compass_points(table):
    for header in "wd", "":
        for cells, degrees in (["N", "NE", 20], [0, 45, 20]), ([20, "N", "NE"], [20, 0, 45]):
            assert same_angles(read_points(table(header, cells), angles=1).points[:, 0], degrees)


def test_a_table_with_no_header_is_known_by_numbers(table, tmp_path):
    path = table("", ["1e21", "1e21", "402d", "7"] * 2, list("GCAU") * 2, LON, WIND)
    with pytest.raises(DataError, match="--angles"):
        read_points(path, ignore=1)
    read = read_points(path, angles="3-4", given=2, groups=1)
    assert read.groups.tolist() == [0, 0, 1, 2] * 2
    write_points(tmp_path / "out.csv", read.points, read.layout, read.given)
    for other in (path, tmp_path / "out.csv"):
        again = read_points(other, layout=read.layout)
        assert same_angles(again.points, np.c_[LON, WIND])
        assert again.given["column_2"].tolist() == list("GCAU") * 2


def test_a_second_table_is_read_by_its_names_and_its_own_units(table):
    first = table("phi_deg,psi_deg,depth [km]", LON, WIND, LAT)
    layout = read_points(first, angles=["phi_deg", "psi_deg"], given="depth").layout
    second = table("Depth (m),PSI [rad],phi", 1000 * LAT, np.radians(WIND), LON)
    read = read_points(second, layout=layout)
    assert same_angles(read.points, np.c_[LON, WIND])
    np.testing.assert_allclose(read.given["depth [km]"], LAT)
    with pytest.raises(DataError, match="lacks psi_deg"):
        read_points(table("phi,chi,depth", LON, WIND, LAT), layout=layout)
    read = read_points(table("phi,chi,depth", LON, WIND, LAT), layout=layout, angles="phi,chi")
    assert same_angles(read.points, np.c_[LON, WIND])
    with pytest.raises(DataError, match=r"has depth \[hPa\], but"):
        read_points(table("phi,psi,depth [hPa]", LON, WIND, LAT), layout=layout)

    layout = read_points(table("a_rad", np.radians(LON)), angles=1).layout
    assert same_angles(read_points(table("a", np.radians(LON)), layout=layout).points[:, 0], LON)
    with pytest.raises(DataError, match="pass a whole turn: give --angle-unit deg"):
        read_points(table("a", LON), layout=layout)
    assert same_angles(
        read_points(table("a", LON), layout=layout, angle_unit="deg").points[:, 0], LON
    )


def test_a_second_table_may_have_another_form(table):
    layout = read_points(table("q0,q1,q2,q3", Q[:, [3, 0, 1, 2]]), quaternion_order="wxyz").layout
    for header, values, options in [
        ("q3,q2,q1,q0", Q[:, [2, 1, 0, 3]], {}),
        ("q0,q1,q2,q3", Q, {"quaternion_order": "xyzw"}),
        ("# scalar last\nq0,q1,q2,q3", Q, {}),
        ("q0,q1,q2,q3", Q, {"columns": "qw=q3"}),
        ("qx,qy,qz,qw", Q, {}),
        ("phi1,Phi,phi2", TURNS.as_euler("ZXZ", degrees=True), {}),
    ]:
        read = read_points(table(header, values), layout=layout, **options)
        np.testing.assert_allclose(read.points, TURNS.as_matrix(), atol=1e-9, err_msg=header)
    layout = read_points(table("", LAT, LON)).layout
    read = read_points(table("Longitude,Latitude", LON, LAT), layout=layout)
    np.testing.assert_allclose(read.points, place(LAT, LON), atol=1e-12)


def test_given_columns_weights_and_groups(table, caplog):
    text = "lat,lon,zone,code,depth,n,who\n1,2,NA,1,5,2,a\n3,4,EU,2.0,6,1,b\n5,6,,1,7,1,a\n"
    text += "7,8,EU,1,NA,1,b\n9,,EU,1,8,1,b\n11,12,EU,2,9,0,b\n13,14,NA,2,10,3,a"
    options = {"given": ["zone", "depth"], "categories": "code", "weights": "n", "groups": "who"}
    read = read_points(table(text), **options)
    assert np.flatnonzero(read.rows).tolist() == [0, 1, 6]
    assert {name: values.tolist() for name, values in read.given.items()} == {
        "zone": ["NA", "EU", "NA"],
        "depth": [5, 6, 10],
        "code": ["1", "2", "2"],
    }
    assert (read.weights.tolist(), read.groups.tolist()) == ([2, 1, 3], [0, 1, 0])
    assert read["LAT"].tolist() == [1, 3, 13]
    assert caplog.text.count("left out 1 row(s)") == 4


@pytest.mark.parametrize(
    "text, options, cause",
    [
        ("lat,lon\n1,2\n3,4o\n5,6", {}, "line 3: column 2 holds '4o'"),
        ("lat,lon\n1,2\n95,4", {}, "line 3: the latitude"),
        ("lat,lon,n\n1,2,1\n3,4,-1", {"weights": "n"}, "line 3: the weight"),
        ("lat,lon\n1,2\n3,4", {"symmetry": "m-3m"}, "has no rotation"),
        ("lat,lon\n1,2\n3,4", {"phase": 1}, "no column of phases"),
        ("a,b\n1,2\n3,4", {"angles": "a", "given": "a"}, "a is given two roles"),
        ("wd\n10\n2O\n30", {"angles": 1}, "line 3: column 1 holds '2O'"),
        ("wd\nN\nSO\nS", {"angles": 1}, "line 3: column 1 holds 'SO'"),
        ("strike,dip\n10,20\n30,120", {}, "line 3: the dip"),
        ("strike,dip,dipdir\n10,20,E\n10,20,W", {}, "line 3: the plane dips to the left"),
        ("a,b\n1,2\n3,4", {"columns": "strike=a"}, "dip with strike"),
        ("a,b\n1,2\n3,4", {"angles": "a,b", "symmetry": "axis"}, "single angle"),
        ("phi,psi\n10,20\n30,40", {}, "--angles phi psi"),
        ("x,y,z\n1,2,3\n4,5,6", {}, r"direction=x\+y\+z"),
        (
            "a,d\n" + "".join(f"{k},{k}.5\n" for k in range(40)) + "7,1.2.3",
            {"angles": "a", "given": "d"},
            "line 42: column 2 holds '1.2.3'.*--categories d",
        ),
    ],
)
def test_refusals(table, text, options, cause):
    with pytest.raises(DataError, match=cause):
        read_points(table(text), **options)


def test_scores_keep_every_row_and_cell(table, tmp_path, caplog):
    layout = read_points(table("lat,lon,kind\n1,2,a\n3,4,b"), given="kind").layout
    rows = ["007,a,1.50,2e0", '008,b,,"4"', "009,c,5,6", "010,,7,8", "011,a,95,0", ",,,"]
    rows += ['"x, ""y""",b,-9,10', "NA,a,1,1"]
    read = read_points(table("\n".join(["# note", "id,kind,lat,lon", *rows])), layout=layout)
    write_scores(tmp_path / "out.csv", read, {"log_prob": np.array([-1.5, 2, 3])})
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "id,kind,lat,lon,log_prob",
        *map(
            ",".join, zip([row.replace('"4"', "4") for row in rows], ["-1.5", *[""] * 5, "2", "3"])
        ),
    ]
    assert "new to the model ('c'; it knows a, b), the first in line 5" in caplog.text

    read = read_points(table("kind;lat;lon;log_prob\na;-1,5;2,25;0\nb;3,5;4,5;1"), layout=layout)
    write_scores(tmp_path / "out.csv", read, {"log_prob": np.array([7.0, 8])})
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines[:2] == ["kind,lat,lon,previous_log_prob,log_prob", "a,-1.5,2.25,0,7"]
    # So many faults are swapped columns, and no typos.
    with pytest.raises(DataError, match="past 90"):
        read_points(table("kind,lat,lon", ["a"] * 8, LON, LAT), layout=layout)


def test_inspect_shows_points(table, capsys):
    main(["inspect", str(table("nx,ny,nz", UNIT))])
    assert "direction  nx, ny, nz: a unit vector" in capsys.readouterr().out
    main(["inspect", str(table("phi,psi", LON, WIND)), "--angles", "phi", "psi", "--json"])
    (facts,) = json.loads(capsys.readouterr().out)
    assert (facts["kind"], facts["rows"]) == ("points", 8)


def test_a_scaled_unit_is_not_taken_for_degrees(table):
    assert same_angles(read_points(table("wind (0.1 deg)", 10 * WIND), angles=1).points[:, 0], WIND)
    for unit in ("tens of degrees", "deg*10"):
        with pytest.raises(DataError, match="--angle-unit"):
            read_points(table(f"wind ({unit})", WIND / 10), angles=1)


def test_a_table_with_no_header_counts_west_if_the_models_did(table):
    layout = read_points(table("lat,lon (deg W)", LAT, LON)).layout
    points = read_points(table("", LAT, LON), layout=layout).points
    np.testing.assert_allclose(points, place(LAT, -LON), atol=1e-9)


def test_no_given_column_hides_another_of_its_name(table):
    with pytest.raises(DataError, match="two given columns are named 'v'"):
        read_points(table("wind,v,v", WIND, LAT, LON), angles=1, given=[2, 3])


def test_a_column_may_be_named_by_its_unit(table):
    assert same_angles(
        read_points(table("radians", np.radians(WIND)), angles="radians").points[:, 0], WIND
    )
    read = read_points(table("wind\nrad", np.radians(WIND)), angles="wind")
    assert same_angles(read.points[:, 0], WIND)
    read = read_points(table("day,hour", LAT, WIND / 15), angles="hour", angle_unit="15deg")
    assert same_angles(read.points[:, 0], WIND)
