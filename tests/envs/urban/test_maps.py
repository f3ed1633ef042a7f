"""Map files, written by the real libraries in the forms that their publishers use."""

import gzip
import json
import logging
import zipfile

import geopandas
import numpy as np
import pyproj
import pytest
import shapely

from vecmarl.envs.urban import City

CENTRE = (-73.98, 40.75)


def ring(east, north, side=20):
    """A square about a place so many metres from CENTRE, along the globe's true axes."""
    x, y = np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]]) * side / 2 + [[east], [north]]
    start = [np.full(5, part) for part in CENTRE]
    places = pyproj.Geod(ellps="WGS84").fwd(*start, np.degrees(np.arctan2(x, y)), np.hypot(x, y))
    return np.transpose(places[:2]).tolist()


def frame(**columns):
    count = len(next(iter(columns.values())))
    shapes = [shapely.Polygon(ring(40 * k, 0)) for k in range(count)]
    return geopandas.GeoDataFrame(columns, geometry=shapes, crs=4326)


def roofs(city, count, y=0):
    return city.heights_at(40.0 * np.arange(count), np.array([y]))[:, 0].tolist()


def load(source, **options):
    return City.from_footprints(source, **{"centre": CENTRE, "size": 2000, **options})


def test_an_overpass_export_loads_with_one_line_that_counts_all(tmp_path, caplog):
    bow = [ring(120, 0)[k] for k in (0, 2, 1, 3, 0)]
    features = [
        ("Polygon", [[[*point, 7] for point in ring(0, 0)]], {"height": "12 m"}),
        (
            "MultiPolygon",
            [[ring(40, 0)], [ring(0, 60, 30), ring(0, 60, 10)]],
            {"building:levels": "5"},
        ),
        ("Polygon", [ring(80, 0)[:-1]], {"height": "tall"}),
        ("Polygon", [bow], {}),
        ("LineString", ring(160, 0), {"height": "30"}),
        ("Polygon", [ring(995, 0)], {}),
        ("Polygon", [ring(1500, 0)], {}),
        ("Point", CENTRE, {}),
        ("LineString", ring(0, 0)[:2], {"building": None, "highway": "path"}),
        ("Polygon", [ring(0, 0, 900)], {"building": None, "landuse": "grass"}),
    ]
    written = [
        {
            "type": "Feature",
            "properties": {"building": "yes", **tags},
            "geometry": {"type": kind, "coordinates": points},
        }
        for kind, points, tags in features
    ]
    written.append({"type": "Feature", "properties": {"building": "yes"}, "geometry": None})
    (path := tmp_path / "export.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": written})
    )
    with caplog.at_level(logging.INFO, "vecmarl"):
        city = load(path)
    assert city.size == (2000, 2000, 200)
    assert roofs(city, 5, y=3) == [12, 15, 9, 0, 30]
    across = city.heights_at(np.array([0.0, 10, 112, 999.9]), np.array([0.0, 60]))
    assert across[[0, 1, 2, 3], [1, 1, 0, 0]].tolist() == [0, 15, 9, 9]
    (line,) = [record.message for record in caplog.records if record.name == "vecmarl"]
    for part in (
        "6 buildings, up to 30 m high",
        "1 with no shape; 2 points and lines; 1 areas that are not tagged as buildings; 1 outside",
        "1 with invalid rings",
        "1 of 'height' are mistakes, such as 'tall'",
        "3 m a level for 1",
        "9 m for 3 with no height",
    ):
        assert part in line


@pytest.mark.parametrize(
    ("suffix", "crs"),
    [(".geojson", 4326), (".gpkg", 3857), (".shp", 32618), (".shp", 2263), (".parquet", 4269)],
)
@pytest.mark.filterwarnings("ignore:.*(Column names|laundered)")
def test_any_format_and_projection_gives_true_metres_and_true_north(suffix, crs, tmp_path):
    table = frame(building=["yes"] * 2, height=["20", None], **{"building:levels": [None, "4"]})
    table.loc[1, "geometry"] = shapely.Polygon(ring(-300, 900))
    table, path = table.to_crs(crs), tmp_path / f"city{suffix}"
    (table.to_parquet if suffix == ".parquet" else table.to_file)(path)
    walls = load(str(path)).footprints.walls
    for height, expected in ((20, [-10, -10, 10, 10]), (12, [-310, 890, -290, 910])):
        corners = walls[walls[:, 4] == height, :2]
        np.testing.assert_allclose([*corners.min(0), *corners.max(0)], expected, atol=0.02)


def test_heights_as_people_write_them():
    written = {"12": 12, "12,5": 12.5, " 7 M": 7, "100 ft": 30.48, "7'6\"": 2.286, "3;8": 8}
    written |= {"10-14": 14, "0": 9, "-3": 9, "9999": 9, "": 9, None: 9, "~6": 6}
    written |= {"1,250 ft": 381, "['12', '15']": 15}
    assert roofs(load(frame(Height=list(written))), 15) == pytest.approx(list(written.values()))


def test_the_named_column_comes_first_then_height_then_levels():
    table = frame(roof=[5, None, None, None], height=[6, 7, None, None], levels=[1, 1, 2.5, None])
    assert roofs(load(table, height="ROOF", level_height=4, default_height=2), 4) == [5, 7, 10, 2]


def test_tags_that_share_a_column_are_read():
    tags = ['"height"=>"7\'6\\"","a"=>"b"', '"roof:height"=>"1","building:levels"=>"2"']
    assert roofs(load(frame(building=["yes"] * 2, other_tags=tags)), 2) == pytest.approx([2.286, 7])
    nested = [{"building": "yes", "height": "11"}, {"natural": "water"}]
    nested += [{"building": "yes", "height": 14}, {"building": "yes", "location": "underground"}]
    assert roofs(load(frame(tags=nested, height=[None] * 4)), 4) == [11, 0, 14, 0]
    with pytest.raises(ValueError, match="not tagged as buildings"):
        load(frame(other_tags=['"leisure"=>"park"']))


@pytest.mark.filterwarnings("ignore:invalid value")
def test_stray_and_broken_shapes_and_repeated_columns_spoil_nothing(caplog):
    table = frame(height=[5] * 6)
    broken = [shapely.Polygon([(0, 0), (1, np.nan), (1, 1)]), shapely.Point(np.inf, 0)]
    table.loc[3:, "geometry"] = [shapely.box(0, 0, 0.001, 0.001), *broken]
    table.insert(2, "height", 7, allow_duplicates=True)
    assert City.from_footprints(table, size=300).footprints.walls[:, 4].tolist() == [5] * 12
    assert "2 with a coordinate that is no number; 1 outside" in caplog.text


def test_a_register_in_feet_is_known_by_its_column_or_its_projection_or_is_told(tmp_path, caplog):
    table = frame(HEIGHTROOF=[100.0], top=[100.0])
    table.rename_geometry("the_geom").to_csv(tmp_path / "register.csv")
    for source, options in (
        (tmp_path / "register.csv", {"height": "heightroof"}),
        (table.to_crs(2263), {"height": "top"}),
        (table, {"height": "top", "height_unit": "ft"}),
    ):
        assert roofs(load(source, **options), 1) == pytest.approx([30.48])
    assert "height_unit='ft' for 'top'" in caplog.text
    named = frame(BUILDING=["Town Hall"], HEIGHT=[100], top_m=[100]).to_crs(2263)
    assert roofs(load(named), 1) + roofs(load(named, height="top_m"), 1) == pytest.approx(
        [30.48, 100]
    )
    assert roofs(load(table.to_crs(2263), height="top", height_unit="m"), 1) == [100]
    with pytest.raises(ValueError, match="name one of HEIGHTROOF as height= or levels="):
        load(table)


def test_by_default_the_city_holds_all_and_a_file_of_layers_gives_its_buildings(tmp_path):
    path = tmp_path / "layers.gpkg"
    frame(height=[250, 5]).to_file(path, layer="lakes")
    frame(height=[250, 5, 5]).to_file(path, layer="parks")
    with pytest.raises(ValueError, match="the layers lakes, parks"):
        City.from_footprints(path)
    frame(height=[250, 5]).to_file(path, layer="Buildings")
    assert City.from_footprints(path).size == pytest.approx((80, 40, 270), abs=2)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"centre": CENTRE[::-1]}, r"outside the city \(the map has longitudes -73.98"),
        (None, {"centre": (0, 91)}, "latitude of centre"),
        (None, {"centre": (-75, 40), "size": None}, "give centre"),
        (None, {"size": 50_000}, "size must be in"),
        (None, {"height": "top"}, "no column 'top' among height"),
        (None, {"levels": "top"}, "no column 'top' among height"),
        (None, {"height": "num_floors"}, "levels='num_floors'"),
        (None, {"height_unit": "yards"}, "height_unit"),
        (
            lambda t: t.to_crs(2263).set_crs(4326, allow_override=True),
            {},
            "does not name their system",
        ),
        (
            lambda t: t.set_geometry(t.representative_point()),
            {},
            "nothing is left. Dropped 1 points",
        ),
        (lambda t: t[:0], {}, "holds no shapes"),
        (lambda t: [1, 2], {}, "a path or a GeoDataFrame"),
    ],
)
def test_what_cannot_load_is_refused_with_the_cause(change, options, message):
    table = frame(height=[9])
    with pytest.raises((ValueError, TypeError), match=message):
        load(change(table) if change else table, **options)


def nested(*sides, **columns):
    shapes = [shapely.Polygon(ring(0, 0, side)) for side in sides]
    return geopandas.GeoDataFrame(columns, geometry=shapes, crs=4326)


def profile(city):
    """The heights 0, 15 and 25 m east of the centre."""
    return city.heights_at(np.array([0.0, 15, 25]), np.zeros(1))[:, 0].tolist()


@pytest.mark.parametrize(
    "marks",
    [
        {"building": ["yes", None, None], "building:part": [None, "yes", "yes"]},
        {"has_parts": [True, None, None], "building_id": [None, "a", "a"]},
        {"type": ["building", "building_part", "building_part"]},
    ],
)
def test_parts_replace_their_outline_where_they_stand(marks):
    covered = load(nested(60, 59.9, 20, height=[150, 10, 150], **marks))
    assert profile(covered) == [150, 10, 10]
    assert covered.line_of_sight([15, 0, 11], [99, 0, 11])  # no sliver of the outline is left
    assert profile(load(nested(60, 40, 20, height=[30, 10, 150], **marks))) == [150, 10, 30]
    assert profile(load(nested(60, 40, 20, height=[30, None, 150], **marks))) == [150, 30, 30]


def test_a_part_leaves_a_smaller_building_within_it_standing():
    marks = {"building": ["yes", None], "building:part": [None, "yes"]}
    assert profile(load(nested(20, 60, height=[150, 10], **marks))) == [150, 10, 10]


def test_openstreetmaps_own_file_gives_its_outlines_and_its_parts(tmp_path):
    ways = {60: ("building", 30), 40: ("building:part", 10), 20: ("building:part", 150)}
    nodes = [
        f'<node id="{100 * side + k}" lon="{east}" lat="{north}"/>'
        for side in sorted(ways)
        for k, (east, north) in enumerate(ring(0, 0, side)[:4])
    ]
    lines = [
        f'<way id="{side}">'
        + "".join(f'<nd ref="{100 * side + k % 4}"/>' for k in range(5))
        + f'<tag k="{key}" v="yes"/><tag k="height" v="{height}"/></way>'
        for side, (key, height) in sorted(ways.items())
    ]
    (tmp_path / "map.osm").write_text(f'<osm version="0.6">{"".join(nodes + lines)}</osm>')
    assert profile(load(tmp_path / "map.osm")) == [150, 10, 30]


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({"num_floors": [20, 2, 2], "is_underground": [False, True, None]}, {}, [60, 0, 6]),
        ({"num_floors": [2, 2], "roof_height": [4, 4], "height": [None, 7]}, {}, [10, 7]),
        ({"building:levels": [0, 0, 2], "roof:levels": [None, 1, 1]}, {}, [0, 3, 9]),
        ({"building:levels": [4], "roof:levels": [1], "roof:height": ["5 m"]}, {}, [17]),
        ({"Geschosse": [4, 0]}, {"levels": "geschosse"}, [12, 9]),
        ({"height": [-1.0, 4.5]}, {}, [9, 4.5]),
        ({"properties": [{"height": -1.0}, {"height": 4.5}]}, {}, [9, 4.5]),
        ({"tags": [[("building", "yes"), ("height", "5")], [("natural", "wood")]]}, {}, [5, 0]),
        ({"tags": ["listed", None], "height": [5, 6]}, {}, [5, 6]),
        ({"Building": ["Town Hall", "annex", None], "height": [5, 6, 7]}, {}, [5, 6, 7]),
        ({"BUILDING": ["yes", None], "height": [5, 6]}, {}, [5, 0]),
    ],
)
def test_columns_have_their_publishers_meaning(columns, options, expected, caplog):
    assert roofs(load(frame(**columns), **options), len(expected)) == expected
    assert "'-1.0'" not in caplog.text


def test_heights_above_sea_level_are_refused_unless_their_unit_is_given():
    table = frame(height=[528, 531, 540, 544, 549, 551], eaves=[6] * 6)
    with pytest.raises(ValueError, match="above sea level.*height=.*height_unit="):
        load(table)
    assert roofs(load(table, height="eaves"), 1) + roofs(load(table, height_unit="m"), 1) == [
        6,
        528,
    ]


def as_lines(table):
    return "".join(json.dumps(feature) + "\n" for feature in table.iterfeatures()).encode()


def zipped(path, name, table, folder=""):
    """As a Mac does it."""
    (loose := path.with_name("loose")).mkdir()
    table.to_file(loose / name)
    with zipfile.ZipFile(path, "w") as archive:
        for file in loose.iterdir():
            archive.write(file, folder + file.name)
            archive.writestr(f"__MACOSX/{folder}._{file.name}", b"\0\5")


def in_a_folder(table, path):
    path.mkdir()
    for k in range(len(table)):
        table[k : k + 1].to_parquet(path / f"part-{k}.parquet")


SHIPPED = {
    "folder.zip": lambda table, path: zipped(path, "map.shp", table, "map/"),
    "map.shp.zip": lambda table, path: zipped(path, "map.shp", table),
    "flat.zip": lambda table, path: zipped(path, "map.geojson", table),
    "map.geojson.gz": lambda table, path: path.write_bytes(gzip.compress(table.to_json().encode())),
    "microsoft.csv.gz": lambda table, path: path.write_bytes(gzip.compress(as_lines(table))),
    "microsoft.csv": lambda table, path: path.write_bytes(as_lines(table)),
    "register.csv.gz": lambda table, path: table.to_csv(path),
    "parquet": in_a_folder,
}


@pytest.mark.parametrize("name", SHIPPED)
def test_archives_and_folders_are_read_whole(name, tmp_path):
    SHIPPED[name](frame(height=[5, 6, 7]), tmp_path / name)
    assert roofs(load(tmp_path / name), 3) == [5, 6, 7]


@pytest.mark.parametrize("written", ['"type": "feature"', '"TYPE": "Feature"', '"type": null'])
def test_a_feature_that_gdal_would_skip_is_named(written, tmp_path):
    text = frame(height=[5, 6]).to_json().replace('"type": "Feature"', written, 1)
    (tmp_path / "map.geojson").write_text(text)
    with pytest.raises(ValueError, match='map.geojson.*skip 1 that lack exactly "type"'):
        load(tmp_path / "map.geojson")


def test_a_missing_or_foreign_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere.gpkg"):
        load(tmp_path / "nowhere.gpkg")
    (tmp_path / "cut.geojson").write_text(frame(height=[9]).to_json()[:150])
    with pytest.raises(ValueError, match="cut.geojson cannot be read as a map"):
        load(tmp_path / "cut.geojson")
