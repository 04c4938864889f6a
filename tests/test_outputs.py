import csv
import json
import re
from itertools import combinations

import netCDF4
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from matplotlib.image import imread
from matplotlib.text import Annotation, Text

import tcjax
from tcjax.cli.forecast_tables import strikes_table
from tcjax.plots.earth import _outlines
from tcjax.plots.forecast_map import _TOWNS, MapChoices, draw_forecast
from tcjax.sources.tracks import as_tracks, read_forecasts
from tests.samples import storm

INITIAL_TIME = np.datetime64("2016-09-12T00", "s")
HOURS = np.arange(0, 73, 6)
NOTHING = np.full(len(HOURS), np.nan)


def made_up(storm_id="CMA-2016-16", name="Meranti", lat=None, lon=None, members=0, **given):
    """A six-hourly forecast, whose members lie a degree apart to its north."""
    lat = 18 + HOURS / 12 if lat is None else lat
    lon = (130 - HOURS / 6 if lon is None else lon) % 360
    leads_h = 6 * np.arange(len(lat))
    values = {
        "lat": lat,
        "lon": lon,
        "wind_ms": 48 - leads_h / 4,
        "pressure_hpa": 940 + leads_h / 2,
    }
    values |= {"cone_km": 5.0 * leads_h} | given
    variables = {key: (("case", "lead_h"), [value]) for key, value in values.items()}
    if members:
        paths = np.broadcast_arrays(lat + np.arange(1, members + 1)[:, None] * (leads_h > 0), lon)
        for key, path in zip(("member_lat", "member_lon"), paths, strict=True):
            variables[key] = ("case", "member", "lead_h"), [path]
    words = {"model": "cliper-wnp", "storm_id": storm_id, "name": name}
    coordinates = {key: ("case", np.array([word], object)) for key, word in words.items()} | {
        "lead_h": leads_h,
        "init_time": ("case", [INITIAL_TIME]),
        "valid_time": (("case", "lead_h"), [INITIAL_TIME + leads_h.astype("timedelta64[h]")]),
        "wind_period_min": ("case", [2.0]),
    }
    return xr.Dataset(variables, coordinates, {"data": "real"})


@pytest.fixture
def tracks():
    """Meranti passes 18N 130E at the initial time, and goes on for two days more."""
    fixes = storm(16, "2016-09-10", fixes=17, lat=14, lon=138, north=0.5, east=-1)
    return as_tracks(fixes.assign(name="Meranti"), "CMA best tracks")


def saved(forecast, path, *tracks):
    tcjax.save_forecast(forecast, path, *tracks)
    return path


def features(forecast, folder, *tracks):
    text = saved(forecast, folder / "f.geojson", *tracks).read_text()
    by_kind = {}
    for feature in json.loads(text, parse_constant=pytest.fail)["features"]:
        by_kind.setdefault(feature["properties"]["kind"], []).append(feature)
    return by_kind


def drawn(forecast, unit="m/s", places=(), strikes=False):
    return draw_forecast(forecast, None, MapChoices(unit, tcjax.read_places(places), 120, strikes))


def words_of(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def test_csv_has_the_forecast_columns_and_no_formula(tmp_path):
    with saved(made_up(name="=1+1", members=2), tmp_path / "new" / "f.CSV").open() as file:
        header, initial, *later = csv.reader(file)
    assert ",".join(header) == (
        "model,storm_id,name,init_time,lead_h,valid_time,lat,lon,wind_ms,pressure_hpa,cone_km,"
        "survival"
    )
    assert initial[2:5] == ["'=1+1", "2016-09-12T00:00:00Z", "0"]
    assert later[3][4:-1] == [
        "24",
        "2016-09-13T00:00:00Z",
        "20.0",
        "126.0",
        "42.0",
        "952.0",
        "120.0",
    ]


def test_netcdf_reads_back_and_follows_cf(tmp_path):
    forecast = made_up(name="莫兰蒂", members=3, pressure_hpa=NOTHING)
    path = saved(forecast, tmp_path / "f.nc")
    assert not forecast["lat"].attrs
    read = xr.load_dataset(path).drop_vars(["member", "trajectory"])
    xr.testing.assert_equal(read.reset_coords(["lat", "lon"]), forecast)
    with netCDF4.Dataset(path) as file:
        times = file["valid_time"]
        assert str(netCDF4.num2date(times[0, 4], times.units)) == "2016-09-13 00:00:00"
        assert (file["wind_ms"].units, file["lat"].standard_name) == ("m s-1", "latitude")
        assert file["member"][:].tolist() == [1, 2, 3]
        assert "not an official warning" in file.notice


def test_deck_has_the_widths_of_atcf_and_one_minute_knots(tmp_path, tracks):
    lines = saved(made_up(), tmp_path / "f.dat", tracks).read_text().splitlines()
    # 42 m/s over 2 minutes is 42 / 0.96 / 0.5144 = 85 knots over 1.
    assert lines[9].startswith("WP, 16, 2016091200, 03, TJCW,  24, 200N, 1260E,  85,  952, XX,")
    assert lines[0].startswith("WP, 16, 2016091200, 01, CARQ, -24, 160N, 1340E,  81,  992, XX,")
    assert lines[0].split(",")[27] == "    MERANTI"


def test_deck_reads_back_as_forecasts_and_as_tracks(tmp_path, tracks):
    path = saved(made_up(name="Me,ran\nti", members=2), tmp_path / "f.dat", tracks)
    rows = read_forecasts(path).set_index(["model", "lead_h"])
    assert list(rows.index.levels[0]) == ["TJ01", "TJ02", "TJCW"]
    assert rows.loc[("TJ02", 72), ["lat", "lon"]].tolist() == [26, 118]
    np.testing.assert_allclose(rows.loc["TJCW", "wind_ms"], (48 - HOURS / 4) / 0.96, atol=0.26)
    fixes = tcjax.read_tracks(path)
    assert fixes["lat"].values.tolist() == [16, 16.5, 17, 17.5, 18]
    assert set(fixes["name"].values) == {"ME-RAN-TI"}


def test_deck_numbers_every_storm_apart(tmp_path):
    starts = {
        "CMA-2016-16": (18, 130, "WP012016"),
        "WP162016": (25, 150, "WP162016"),
        "my storm": (12, 140, "WP022016"),
        "2016253S13144": (-17, 181, "SH012017"),
        "a-95": (15, 88, "IO012016"),
        "gulf-07": (21, 265, "AL072016"),
        "pacific": (12, 268, "EP012016"),
    }
    forecasts = [
        made_up(storm_id, "", lat + 0 * HOURS, lon - HOURS / 6)
        for storm_id, (lat, lon, _) in starts.items()
    ]
    rows = read_forecasts(saved(xr.concat(forecasts, "case"), tmp_path / "f.dat"))
    first = rows[rows["lead_h"] == 0]
    assert set(first[["lat", "lon", "storm_id"]].itertuples(index=False)) == set(starts.values())
    assert rows[rows["lat"] < 0]["lon"].tolist() == list(range(181, 168, -1))


def test_a_lead_with_wind_and_no_position_stays_so(tmp_path):
    at_24 = np.where(np.isin(HOURS[:5], [0, 24]), 1, np.nan)
    forecast = made_up(lat=18 * at_24, lon=(130 - HOURS[:5] / 6) * at_24, cone_km=NOTHING[:5])
    rows = read_forecasts(saved(forecast, tmp_path / "f.dat"))
    assert rows["lat"].isna().tolist() == [False, True, True, True, False]
    found = features(forecast, tmp_path)
    assert set(found) == {"track", "point"}
    assert found["track"][0]["geometry"]["coordinates"] == [[130, 18], [126, 18]]
    assert found["point"][1]["geometry"] is None
    assert found["point"][1]["properties"]["wind_ms"] == 46.5
    assert not any("Cone" in words for words in words_of(drawn(forecast)))


def test_geojson_is_cut_at_the_antimeridian(tmp_path):
    found = features(made_up(lat=-10 - HOURS / 6, lon=183.5 - HOURS / 6, members=2), tmp_path)
    east, west = found["track"][0]["geometry"]["coordinates"]
    assert (east[0], east[-1], west[0]) == ([-176.5, -10], [-180, -13.5], [180, -13.5])
    assert len(found["member"]) == 2
    cone = shapely.geometry.shape(found["cone"][0]["geometry"])
    assert cone.is_valid
    assert [part.exterior.is_ccw for part in cone.geoms] == [True, True]
    assert cone.bounds[::2] == (-180, 180)
    assert all(part.bounds[2] - part.bounds[0] < 15 for part in cone.geoms)
    # The last circle is 360 km, or 3.24 degrees, around 22S.
    assert cone.bounds[1] == pytest.approx(-25.24, abs=0.01)


@pytest.mark.parametrize("last_lat", [76, 86])
@pytest.mark.parametrize("first_lon", [150, 180, 300])
def test_geojson_holds_a_cone_that_covers_the_pole(tmp_path, first_lon, last_lat):
    lat, lon = np.linspace(50, last_lat, len(HOURS)), first_lon + HOURS / 2
    found = features(made_up(lat=lat, lon=lon, cone_km=25.0 * HOURS), tmp_path)
    cone = shapely.geometry.shape(found["cone"][0]["geometry"])
    assert cone.is_valid
    assert shapely.box(-180, 49, 180, 90).covers(cone)
    assert shapely.contains_xy(cone, (lon[1:] + 180.01) % 360 - 180, lat[1:]).all()


def test_geojson_is_whole_across_greenwich_and_its_past_ends_at_the_initial_time(tmp_path, tracks):
    found = features(made_up(lon=355 + HOURS / 6), tmp_path)
    assert found["cone"][0]["geometry"]["type"] == "Polygon"
    assert [lon for lon, _ in found["track"][0]["geometry"]["coordinates"]] == list(range(-5, 8))
    past = features(made_up(), tmp_path, tracks)["past"][0]["geometry"]["coordinates"]
    assert (past[0], past[-1]) == ([138, 14], [130, 18])


def test_the_map_shows_nothing_of_the_track_after_the_initial_time(tmp_path, tracks):
    whole, cut = (
        imread(saved(made_up(), tmp_path / "map.png", known))
        for known in (tracks, tracks.isel(fix=slice(9)))
    )
    assert (whole == cut).all()


@pytest.mark.parametrize(
    ("lat", "lon"),
    [
        pytest.param(-17 - HOURS / 50, 184 - HOURS / 8, id="dateline"),
        pytest.param(38 + HOURS / 3, 350 + HOURS / 3, id="races-past-greenwich"),
        pytest.param(15 + 0 * HOURS, 88 + 0 * HOURS, id="stalls"),
        pytest.param(20 + np.sin(HOURS / 10) / 2, 125 + np.cos(HOURS / 10) / 2, id="loops"),
    ],
)
def test_the_map_frames_the_track_and_its_labels_do_not_overlap(lat, lon):
    figure = drawn(made_up(lat=lat, lon=lon), "kt")
    figure.draw_without_rendering()
    (axes,) = figure.axes
    (west, east), (south, north) = axes.get_xlim(), axes.get_ylim()
    assert west < lon.min() <= lon.max() < east < west + 90
    assert south < lat.min() <= lat.max() < north
    labels = [x for x in axes.texts if isinstance(x, Annotation) and x.arrow_patch]
    assert "Tue 13 Sep 00Z\n+24 h, 82 kt" in [label.get_text() for label in labels]
    boxes = [label.get_bbox_patch().get_window_extent() for label in labels]
    assert len(boxes) == 4
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(axes.bbox.contains(*corner) for box in boxes for corner in box.corners())


@pytest.mark.parametrize(("name", "title"), [("莫兰蒂", "WP16"), ("Sơn-Tinh", "Sơn-Tinh (WP16)")])
def test_a_name_that_the_font_lacks_gives_way_to_the_id(name, title):
    figure = drawn(made_up("WP16", name))
    assert title in words_of(figure)


def test_the_map_says_what_it_is_and_takes_no_name_for_mathematics():
    forecast = made_up(name=r"$\nothing^$").assign_attrs(data="simulated")
    figure = drawn(forecast)
    figure.draw_without_rendering()
    words = "\n".join(words_of(figure))
    assert r"$\nothing^$ (CMA-2016-16)" in words
    assert "cliper-wnp from Mon 12 Sep 2016 00:00 UTC" in words
    assert re.search("two times in three.*not the storm's size", words)
    assert re.search("SIMULATED.*not an official warning", words)


def test_every_town_is_on_land():
    towns = pd.read_csv(_TOWNS)
    land = shapely.STRtree([shapely.polygons(x) for x in _outlines("gshhs", "i")[0] if len(x) > 3])
    found, _ = land.query(shapely.points(towns[["lon", "lat"]]), "dwithin", 0.05)
    assert towns.drop(found)["name"].tolist() == []


def test_probabilities_count_the_members_that_have_passed():
    # Four members cross 124E at 36 h, at 22, 23, 24 and 25N, heading west-north-west.
    table = strikes_table(made_up(members=4), tcjax.read_places([(25, 124)]), 120)
    assert [str(next(iter(column.cells))) for column in table.columns[1:4]] == ["<1%", "50%", "50%"]


def test_models_with_different_leads_share_a_file_and_a_table(tmp_path):
    short = made_up("CMA-2016-17", lat=np.full(4, 10.0), lon=150 - HOURS[:4] / 6, members=2)
    short["model"] = "case", ["afr-wnp-2016"]
    forecast = xr.concat([made_up(members=2), short], "case", join="outer")
    rows = read_forecasts(saved(forecast, tmp_path / "f.dat"))
    last_h = rows.groupby(["storm_id", "model"])["lead_h"].max()
    assert last_h["WP162016"].to_dict() == {"TJ01": 72, "TJ02": 72, "TJCW": 72}
    assert last_h["WP172016"].to_dict() == {"TJ01": 18, "TJ02": 18, "TJAW": 18}
    members = features(forecast, tmp_path)["member"]
    assert [len(member["geometry"]["coordinates"]) for member in members] == [13, 13, 4, 4]
    table = strikes_table(forecast, tcjax.read_places([(11, 148)]), 120)
    assert [str(list(column.cells)[1]) for column in table.columns[4:7]] == [">99%"] * 3


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def half_write(table, path):
        path.write_text("model,")
        raise OSError("No space left on device")

    monkeypatch.setattr("tcjax.reports.forecasts.write_csv", half_write)
    (path := tmp_path / "f.csv").write_text("old")
    with pytest.raises(OSError, match="No space"):
        tcjax.save_forecast(made_up(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "storms", "members", "remedy"),
    [
        ("f.png", 13, 0, "`storm=`"),
        ("f.pdf", 13, 0, "`storm=`"),
        ("f.dat", 1, 100, "fewer"),
        ("f.dat", 90, 0, "a season"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, storms, members, remedy):
    forecast = made_up(members=members).isel(case=[0] * storms)
    forecast["storm_id"] = "case", [f"storm {i}" for i in range(storms)]
    with pytest.raises(tcjax.TcjaxError, match=remedy):
        tcjax.save_forecast(forecast, tmp_path / name)
    assert not list(tmp_path.iterdir())
