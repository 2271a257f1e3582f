import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manijax.data import DataError, read_points, write_points

TURN = Rotation.from_quat([0, 0, 0.6, 0.8]).as_matrix()


@pytest.mark.parametrize(
    "text",
    [
        "30,90\n-90,0",
        "latitude_rad,longitude_rad\n0.5235987755982988,1.5707963267948966\n-1.5707963267948966,0",
        "lat (°N),lon (°W)\n30,-90\n-90,0",
        "Latitude South,Longitude_E,lat_error\n-30,90,1\n90,0,1",
        "lat (rad),lon\n0.5235987755982988,1.5707963267948966\n-1.5707963267948966,0",
        'place,lat (N/S),lon (E/W)\n"two\nlines",30,90\nb,-90,0',
        "lat,hem,lon,hem\n30,N,270,W\n90,S,0,E",
        "lat,alt_m,lat_err_m,lon,min\n30,1,2,90,3\n-90,1,2,0,3",
        "lat,lat_min,lat_max,lon\n30,1,2,90\n-90,1,2,0",
        "lat,ns,lon,ew\n30,N,270,W\n90,S,0,E",
        "GPSLatitude,GPSLongitude,E/W,GPSLatitudeRef\n30,270,West,North\n90,0,,South",
        "decimalLatitude [degE7],decimalLongitude [degE7]\n300000000,900000000\n-900000000,0",
        "id,lat,lon\n#1,30,90\n#2,−90,0",
        "lon,lat\ndeg,deg\n90,30\n0,-90",
        "lat,lon\n[rad],[rad]\n0.5235987755982988,1.5707963267948966\n-1.5707963267948966,0",
        "\ufeffLongitude;Name;LATITUDE\r\n90,0;a b;30,0\r\n;c;\r\n0,0;d;-90,0\r\n",
        "Fires of 2020\n\n  lat (deg)   lon (deg)\n   30.0   90.0\n  -90.0    0.0\n",
    ],
)
def test_locations(file, text):
    wanted = [[0, 0.75**0.5, 0.5], [0, 0, -1]]
    np.testing.assert_allclose(read_points(file(text)).points, wanted, atol=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        "id,Qw,Qx,Qy,Qz\n7,-0.8,0,0,-0.6\n8,NA,NA,NA,NA",
        "id\tR\n7\t0.28 -0.96 0 0.96 0.28 0 0 0 1",
        "r11 r12 r13 r21 r22 r23 r31 r32 r33 ID\n0.28 -0.96 0 0.96 0.28 0 0 0 1 7",
    ],
)
def test_orientations_keep_their_other_columns(file, text):
    table = read_points(file(text))
    np.testing.assert_allclose(table.points, [TURN], atol=1e-12)
    assert table["Id"].tolist() == [7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lat,lon\n10,20\n95,20", "line 3: the latitude, in column 1, is past 90"),
        ("lat (gon),lon (gon)\n1,2", "--angle-unit"),
        ("start_lat,end_lat,lon\n1,2,3", "--columns lat=start_lat, or"),
        ("lat_min,lat_max,lon\n1,2,3", "--columns lat=lat_min, or"),
        ("Lat,',Lon,'\n10,30,20,15", "minutes or seconds of arc"),
        ("colatitude,longitude\n1,2", "found no latitude"),
        (
            "a,b,c,d,e,f,g,h,i\n1,0,0,0,1,0,0,0,1",
            "found no latitude and longitude, unit vector or rotation",
        ),
        ("1,2,3", "do not have length 1"),
        ("0,0,0.6,0.8", "--quaternion-order"),
        ("1 0 0 0 1 0 0 0 1\n1 0 0 0 1 0 0 0 -1", "line 2: .* a reflection"),
    ],
)
def test_faults(file, text, message):
    with pytest.raises(DataError, match=f"poses.txt.*{message}"):
        read_points(file(text))


@pytest.mark.parametrize("row", ["10,", "#N/A,5"])
def test_half_a_place_is_left_out(file, caplog, row):
    assert read_points(file(f"lat,lon\n10,20\n{row}\n3,4")).rows.tolist() == [True, False, True]
    assert "left out 1 row(s) with a missing place, the first in line 3" in caplog.text


def test_negative_longitudes_that_count_west_are_asked_about(file, pasted, caplog):
    path = file("Latitude (N),Longitude (W)\n0,-90\n10,-80")
    west = read_points(path, **pasted(read_points, path))
    np.testing.assert_allclose(west.points[0], [0, -1, 0], atol=1e-12)
    east = read_points(path, columns="lon=2")
    np.testing.assert_allclose(east.points[0], [0, 1, 0], atol=1e-12)
    with pytest.raises(DataError, match="ew=none"):
        read_points(path, layout=west.layout)
    read_points(file("Latitude (N),Longitude (W)\n0,-9\n10,8\n20,7"))
    assert "1 are negative: they were read as east" in caplog.text


def test_samples_say_that_they_count_west_where_only_a_comment_did(file, tmp_path):
    read = read_points(file("# longitude is positive west\nlat,lon\n0,90\n10,80"))
    write_points(tmp_path / "out.csv", read.points, read.layout)
    for options in ({}, {"layout": read.layout}):
        again = read_points(tmp_path / "out.csv", **options)
        np.testing.assert_allclose(again.points[0], [0, -1, 0], atol=1e-9)


def test_text_keeps_its_spelling_or_the_encoding_is_asked_for(file, pasted):
    path = file("place,lat,lon\nNA,1,2\nSão Tomé,0,7", "cp1252")
    assert read_points(path, **pasted(read_points, path))["place"].tolist() == [
        "NA",
        "São Tomé",
    ]


def test_real_tables(public_data, caplog):
    drill = read_points(public_data / "orientations/drill.csv", quaternion_order="wxyz")
    assert len(drill) == 614 and set(drill["Joint"]) == {"Wrist", "Elbow", "Shoulder"}
    poses = read_points(public_data / "orientations/lmo_poses.csv").points
    assert np.abs(poses.mT @ poses - np.eye(3)).max() < 1e-12
    assert "left out 106 row" in caplog.text and "nearest rotation in 348 row" in caplog.text
