"""Made-up trips, under the columns and with the faults of the files that cities publish."""

import logging
import zipfile

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

import vecmarl
from vecmarl.envs.rideshare import from_trips, policies
from vecmarl.envs.rideshare.demand import trip_table

BOUNDS = (-74.02, 40.70, -73.92, 40.80)


def new_york(count=300, days=2):
    random = np.random.default_rng(0)
    ends = random.uniform(BOUNDS[:2], BOUNDS[2:], (count, 2, 2)).round(5).reshape(-1, 4)
    seconds = pd.to_timedelta(random.integers(0, days * 86_400, count), "s")
    table = pd.DataFrame(ends, columns=trip_table.COORDINATES)
    table.insert(0, "tpep_pickup_datetime", pd.Timestamp("2015-01-12") + seconds)
    return table.assign(fare_amount=random.integers(6, 80, count) / 2, total_amount=99)


def chicago(table):
    names = {name: name.replace("_", " Centroid ").title() for name in trip_table.COORDINATES}
    start = table["tpep_pickup_datetime"].dt.strftime("%m/%d/%Y %I:%M:%S %p")
    columns = {"Trip Start Timestamp": start, "Fare": table["fare_amount"].map("${:.2f}".format)}
    return table[list(names)].rename(columns=names).assign(**columns)


def assert_same_options(first, second):
    assert {**first, "schedules": 0} == {**second, "schedules": 0}
    assert [day.tolist() for day in first["schedules"]] == [d.tolist() for d in second["schedules"]]


def test_a_trip_gets_its_day_step_cells_and_cents():
    table = new_york(2)
    table.iloc[0, :6] = [pd.Timestamp("2015-01-02 01:03:59"), -74.02, 40.80, -73.92, 40.70, 7.55]
    table.iloc[1, :6] = [pd.Timestamp("2015-01-01 23:59:59"), -74.0, 40.79, -74.0, 40.79, 2.5]
    options = from_trips(table, BOUNDS)
    assert (options["grid_height"], options["grid_width"], options["max_steps"]) == (23, 17, 720)
    days = [day.tolist() for day in options["schedules"]]
    assert days == [[[719, -1, 2, 3, 2, 3, 250]], [[31, -1, 0, 0, 22, 16, 755]]]


def as_citi_bike_ships(table, path):
    """In parts, zipped on a Mac."""
    table = table.set_axis(
        ["started_at", "start_lng", "start_lat", "end_lng", "end_lat", *table.columns[5:]], axis=1
    )
    with zipfile.ZipFile(path, "w") as archive:
        for number in (0, 1):
            archive.writestr(f"trips/part_{number}.csv", table[number::2].to_csv(index=False))
            archive.writestr(f"__MACOSX/trips/._part_{number}.csv", b"\0\5")


def with_date_and_time_apart(table, path):
    moment = table.pop("tpep_pickup_datetime")
    table.assign(**{"Pickup Date": moment.dt.date, "Pickup Time": moment.dt.time}).to_csv(path)


SAVED = {
    "title.csv": lambda table, path: path.write_text("Fare, time\n\n" + table.to_csv()),
    "sep.csv": lambda table, path: path.write_text("sep=;\n" + table.to_csv(sep=";")),
    "joined.csv": lambda table, path: path.write_text(table[:9].to_csv() + table[9:].to_csv()),
    "lng.csv": lambda table, path: path.write_text(table.to_csv().replace("longitude", "lng")),
    "apart.csv": with_date_and_time_apart,
    "parts.zip": as_citi_bike_ships,
    "folder": lambda table, path: table.assign(part=table.index % 2).to_parquet(
        path, partition_cols=["part"]
    ),
    "plain.csv": lambda table, path: table.to_csv(path, index=False),
    "shuffled.csv.gz": lambda table, path: table.sample(frac=1, random_state=0).to_csv(path),
    "excel.csv": lambda table, path: table.rename(columns=str.upper).to_csv(
        path, sep=";", decimal=",", encoding="utf-8-sig", date_format="%d/%m/%Y %H:%M:%S"
    ),
    "offset.tsv": lambda table, path: table.to_csv(
        path, sep="\t", date_format="%Y-%m-%dT%H:%M:%S.000-05:00"
    ),
    "gaps.csv": lambda table, path: path.write_text(
        table.to_csv().replace("\n", ",,\r\n\r\n,,\r\n")
    ),
    "trips.parquet": lambda table, path: table.to_parquet(path),
    "indexed.parquet": lambda table, path: table.set_index("tpep_pickup_datetime").to_parquet(path),
    "chicago.csv": lambda table, path: chicago(table).to_csv(path, index=False),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_gives_the_options_of_its_frame(name, tmp_path):
    SAVED[name](new_york(), tmp_path / name)
    assert_same_options(from_trips(tmp_path / name), from_trips(new_york()))


def test_faulty_trips_are_dropped_and_counted_in_one_line(caplog):
    clean = new_york(1000)
    faulty = clean[:9].astype(object)
    faulty.iloc[:2, 1:3] = 0
    faulty.iloc[2:5, 5] = [0, -4.5, 400_000]
    faulty.iloc[5:7, 0] = ["soon", pd.Timestamp("2008-12-31")]
    faulty.iloc[7:, 3] = [None, -121.9]
    with caplog.at_level(logging.INFO, "vecmarl"):
        options = from_trips(pd.concat([faulty, clean]))
    (line,) = caplog.messages
    assert "1,000 of 1,009 trips, on 2 of the days 2015-01-12 to 2015-01-13" in line
    assert (
        "1 with no readable time; 2 with a fare of 0 or less; 1 with a fare above 2,200; 1 with an "
        "end missing; 2 with an end at 0, 0; 1 over 100 km from the rest; 1 on days with few others"
    ) in line
    assert_same_options(options, from_trips(clean))


def test_zone_ids_are_spread_over_their_shapes_whatever_the_order(tmp_path, caplog):
    halves = [shapely.box(-74.02, 40.70, -73.98, 40.80), shapely.box(-73.95, 40.70, -73.92, 40.75)]
    zones = geopandas.GeoDataFrame(
        {"zone": ["a", "b"], "LocationID": ["7", "12"]}, geometry=halves, crs=4326
    )
    zones.to_crs(2263).to_file(tmp_path / "zones.shp")
    table = new_york(days=1).drop(columns=list(trip_table.COORDINATES))
    table = table.assign(PULocationID=7.0, DOLocationID=[264] + [12] * 299)
    with pytest.raises(ValueError, match=r"zone ids \(PULocationID\) and no coordinates"):
        from_trips(table)
    options = from_trips(table, BOUNDS, zones=tmp_path / "zones.shp")
    assert "1 in a zone that has no shape, such as '264' in the zones' 'LocationID'" in caplog.text
    (day,) = options["schedules"]
    assert day[:, 2:6].min(0).tolist() == [0, 0, 11, 11]
    assert day[:, 2:6].max(0).tolist() == pytest.approx([22, 6, 22, 16], abs=1)
    assert_same_options(options, from_trips(table[::-1], BOUNDS, zones=tmp_path / "zones.shp"))
    assert_same_options(options, from_trips(table, BOUNDS, zones=zones.set_index("LocationID")))


@pytest.mark.parametrize(
    ("dates", "told"),
    [
        (["2015-01-02", "13/01/2015"], "2015-01-02 to 2015-01-13"),
        (["02.01.2015", "13.01.2015"], "2015-01-02 to 2015-01-13"),
        (["01/02/2015", "01/13/2015", "31/31/2015"], "2015-01-02 to 2015-01-13"),
        (["01/02/2015", "01/03/2015"], "2015-01-02 to 2015-01-03"),
        (["9/1/21", "9/30/21"], "2021-09-01 to 2021-09-30"),
        (["15 Jan 2015", "Jan 16, 2015"], "2015-01-15 to 2015-01-16"),
    ],
)
def test_dates_are_read_one_way_round(dates, told, caplog):
    table = new_york(len(dates)).assign(tpep_pickup_datetime=[f"{date} 8:00" for date in dates])
    with caplog.at_level(logging.INFO, "vecmarl"):
        from_trips(table)
    assert told in caplog.text


@pytest.mark.parametrize(
    ("dates", "date_format", "told"),
    [
        (["15/01/05", "15/01/06"], "%y/%m/%d", "2015-01-05 to 2015-01-06"),
        (["01.02.2015", "02.01.2015"], "%d/%m/%Y", "2015-01-02 to 2015-02-01"),
        (["1/13/2015", "13/1/2015"], "%m/%d/%Y", "1 with no readable time"),
    ],
)
def test_unclear_dates_are_refused_until_their_format_is_given(dates, date_format, told, caplog):
    table = new_york(2).assign(tpep_pickup_datetime=[f"{date} 8:00" for date in dates])
    with pytest.raises(ValueError, match=f"{dates[0]}.*date_format=.*{date_format}"):
        from_trips(table)
    with caplog.at_level(logging.INFO, "vecmarl"):
        from_trips(table, date_format=date_format)
    assert told in caplog.text


def cents(fares, **options):
    days = from_trips(new_york(len(fares)).assign(fare_amount=fares), **options)["schedules"]
    return sorted(np.concatenate(days)[:, 6].tolist())


@pytest.mark.parametrize(("fare", "thousands", "fraction"), [("12.500", *",."), ("12,500", *".,")])
def test_an_unclear_fare_is_refused_until_the_decimal_mark_is_given(fare, thousands, fraction):
    with pytest.raises(ValueError, match=f"row 1.*'{fare}' may have a thousands.*decimal="):
        cents(["950", fare])
    assert cents(["950", fare], decimal=thousands) == [95_000, 1_250_000]
    assert cents(["950", fare], decimal=fraction) == [1250, 95_000]


@pytest.mark.parametrize(
    "fares", [["$15", "$1,200"], ["15.00", "1,200"], ["15,00 €", "1.200 €"], ["15", "1 200"]]
)
def test_a_fare_with_thousands_is_read_where_the_column_settles_it(fares):
    assert cents(fares) == [1500, 120_000]


def test_without_fares_they_follow_the_distance():
    table = new_york(2).drop(columns=["fare_amount", "total_amount"])
    table.iloc[:, 1:] = [[-74, 40.7, -74, 40.7], [-74, 40.7, -74, 40.7 + 5 / 111.195]]
    options = from_trips(table)
    assert sorted(np.concatenate(options["schedules"])[:, 6]) == [300, 1300]
    assert_same_options(options, from_trips(table.assign(fare=None)))
    with pytest.raises(ValueError, match="no column for fare"):
        from_trips(table.assign(price=7))
    assert_same_options(options, from_trips(table.assign(price=7), columns={"fare": None}))


def test_rounded_times_are_spread_over_their_interval_whatever_the_order():
    table = new_york(20_000, days=1)
    table["tpep_pickup_datetime"] = table["tpep_pickup_datetime"].dt.floor("15min")
    options = from_trips(table, step_seconds=60)
    (day,) = options["schedules"]
    quarters, minutes = np.divmod(day[:, 0], 15)
    assert np.bincount(minutes) == pytest.approx(np.full(15, 20_000 / 15), rel=0.1)
    given = table.groupby("tpep_pickup_datetime").size()
    assert np.bincount(quarters).tolist() == given.tolist()
    assert_same_options(options, from_trips(table[::-1], step_seconds=60))


def test_other_columns_can_be_named():
    table = new_york().rename(columns={"fare_amount": "Preis", "tpep_pickup_datetime": "Beginn"})
    with pytest.raises(ValueError, match="no column for time, fare among 'Beginn"):
        from_trips(table)
    options = from_trips(table, columns={"time": "Beginn", "fare": "preis"})
    assert_same_options(options, from_trips(new_york()))


@pytest.mark.parametrize(
    ("count", "grain", "n_drivers"),
    [(3, {}, 4), (300, {}, 20), (50_000, {}, 4), (5000, {"cell_size": 200, "step_seconds": 60}, 4)],
)
def test_serving_trips_pays_whether_they_are_few_or_many(count, grain, n_drivers):
    env = vecmarl.make(
        "rideshare", 2, n_drivers=n_drivers, **from_trips(new_york(count, 1), **grain)
    )
    returns = {}
    for policy in (policies.pooling, policies.noop):
        (obs, info), returns[policy] = env.reset_all(), 0
        for _ in range(env.info.horizon):
            obs, reward, _, info = env.step_all(None, policy(obs, info))
            returns[policy] += reward.mean().item()
    assert returns[policies.pooling] > 0 > returns[policies.noop]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"bounds": (40.7, -74.02, 40.8, -73.92)},
            r"outside bounds \(most trips are near longitude -73.9",
        ),
        ({"bounds": BOUNDS[::-1]}, "west, south, east, north"),
        ({"cell_size": 1}, "raise cell_size"),
        ({"step_seconds": 0}, "step_seconds"),
        ({"columns": {"fair": "x"}}, "did you mean 'fare'"),
        ({"columns": {"fare": "x"}}, "no column 'x'"),
        ({"columns": {"time": "fare_amount"}}, "no time can be read"),
        ({"decimal": ";"}, "decimal"),
        ({"date_format": "dmy"}, "date_format"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        from_trips(new_york(), **options)


def test_files_that_cannot_load_are_refused_with_the_cause(tmp_path, monkeypatch):
    text = new_york().to_csv(index=False)
    for name, content, message in (
        ("shifted.csv", text.replace(",99\n", ",1,200\n", 1), "row 2 has too many cells"),
        ("text.zip", text, "cannot be read as CSV"),
        ("bare.csv", text.partition("\n")[0], "holds no trips"),
        ("empty.csv", "", "cannot be read as CSV"),
        ("text.parquet", text, "[Pp]arquet"),
    ):
        (tmp_path / name).write_text(content)
        with pytest.raises(ValueError, match=f"{name}.*{message}"):
            from_trips(tmp_path / name)
    (tmp_path / "trips.csv").write_text(text)
    with pytest.raises(ValueError, match="from_trips"):
        vecmarl.make("rideshare", schedule=tmp_path / "trips.csv")
    monkeypatch.setattr(trip_table, "MAX_TRIPS", 150)
    with pytest.raises(ValueError, match="limit of 150 rows"):
        from_trips(tmp_path / "trips.csv")


def test_a_frame_of_schedule_rows_may_leave_out_env():
    names, row = ["fare", "time", "y", "x", "Dest Y", "dest_x"], [12, 0, 1, 2, 7, 8]
    plain = pd.DataFrame([row], columns=names)
    for frame in (plain, plain.assign(note="a"), pd.DataFrame([[0, -1, 1, 2, 7, 8, 12]])):
        tasks = vecmarl.make("rideshare", 2, schedule=frame).reset_all()[0]["tasks"]
        assert tasks[:, 0, 0].tolist() == [[1, 2, 7, 8, -100, -100, 12, 0]] * 2
    with pytest.raises(ValueError, match="'dest_y' is missing"):
        vecmarl.make("rideshare", schedule=plain.assign(env=0).rename(columns={"Dest Y": "to"}))
    with pytest.raises(ValueError, match="'fare' is missing"):
        vecmarl.make("rideshare", schedule=plain.drop(columns="fare"))
