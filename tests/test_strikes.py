"""Strikes and landfall, on members whose passages are worked out by hand."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import tcjax
from tcjax import TcjaxError, landfall, read_places, strike_probability, strike_table
from tcjax.geo import KM_PER_DEGREE, great_circle_km
from tests.samples import storm
from tests.test_forecast_command import write_tracks
from tests.test_outputs import drawn, made_up, words_of

NAN = np.nan


def ensemble(lat, lon, wind_ms=40.0):
    """A forecast from 2016-09-12T00 with these members, (member, lead), every 6 h."""
    lat, lon, wind_ms = np.broadcast_arrays(*(np.array(x, float) for x in (lat, lon, wind_ms)))
    forecast = made_up(lat=np.nan_to_num(lat[0]), lon=lon[0])
    members = {"member_lat": lat, "member_lon": lon + 0 * lat, "member_wind_ms": wind_ms + 0 * lat}
    return forecast.assign({x: (("case", "member", "lead_h"), [y]) for x, y in members.items()})


def test_a_member_strikes_between_two_leads_and_across_180_degrees():
    forecast = ensemble([[0.0], [1.0], [1.2], [-9.0]], [170, 177, 184])
    assert strike_probability(forecast, 0, -179.5).to_numpy().tolist() == [[0, 0, 0.5]]


def test_a_member_that_has_ended_strikes_nothing_and_still_counts():
    forecast = ensemble([[0, 0, 0, 0], [0, 0, NAN, NAN], [0, NAN, NAN, NAN]], [0, 4, 8, 12])
    shares = strike_probability(forecast, 0, [0, 4, 8]).isel(case=0)
    np.testing.assert_allclose(3 * shares, [[3, 3, 3, 3], [0, 2, 2, 2], [0, 0, 1, 1]])


def test_the_wind_counts_only_while_the_centre_is_near():
    # It falls by 5 m/s a degree, and is near from 3 to 5 degrees: 35 down to 25 m/s.
    forecast = ensemble([[0, 0]], [0, 8], [50, 10])
    shares = [
        strike_probability(forecast, 0, 4, KM_PER_DEGREE, least_wind_ms=wind_ms)[0, -1]
        for wind_ms in (20, 34, 36)
    ]
    assert shares == [1, 1, 0]


@given(st.integers(0, 1000), st.floats(30, 600))
def test_shares_are_those_of_a_search_of_every_minute(seed, radius_km):
    rng = np.random.default_rng(seed)
    lat, lon = (start + rng.normal(0, 2, (8, 5)).cumsum(1) for start in (rng.uniform(-40, 40), 359))
    places = lat[0, 0] + rng.normal(0, 3, 6), (lon[0, 0] + rng.normal(0, 3, 6)) % 360
    finely = (
        np.array([np.interp(np.linspace(0, 4, 1441), np.arange(5), track) for track in values])
        for values in (lat, lon)
    )
    nearest_km = great_circle_km(*(x[:, None, None] for x in places), *finely).min(-1)
    shares = strike_probability(ensemble(lat, lon % 360), *places, radius_km)[0, :, -1]
    assert ((nearest_km < radius_km - 15).mean(1) <= shares).all()
    assert (shares <= (nearest_km < radius_km + 15).mean(1)).all()


def test_arrays_of_places_keep_their_shape():
    forecast = ensemble([[0.0], [3.0]], [0, 4, 8])
    lat, lon = xr.DataArray([0, 3, 9], {"y": [0, 3, 9]}), xr.DataArray([4.0, 20], dims="x")
    grid = strike_probability(forecast, lat, lon)
    assert grid.dims == ("case", "y", "x", "lead_h")
    assert grid.sel(y=3, lead_h=12)[0].values.tolist() == [0.5, 0]
    plain = strike_probability(forecast, lat.values[:, None], lon.values)
    assert plain.dims == ("case", "place_0", "place_1", "lead_h")
    np.testing.assert_array_equal(plain, grid)
    assert strike_probability(forecast.isel(case=0), 0, 4).values.tolist() == [0, 0.5, 0.5]


@pytest.mark.parametrize(
    ("place", "reason"),
    [((120, 20), "no place"), (([1, 2], [1, 2, 3]), "one shape"), ((0, 0, 0), "radius_km=")],
)
def test_bad_places_are_refused(place, reason):
    with pytest.raises(TcjaxError, match=reason):
        strike_probability(ensemble([[0, 0]], [0, 8]), *place)


def test_the_table_gives_each_strength_and_the_times():
    # Ten members make a degree an hour. The k-th starts k degrees back, and has 10 + 4 k m/s.
    k = np.arange(10)[:, None]
    forecast = ensemble([[0.0]], 6 * np.arange(5) - k, 10 + 4 * k)
    table = strike_table(forecast, {"Near": (0, 12), "Far": (30, 12)}, KM_PER_DEGREE)
    near, far = (rows.set_index("lead_h") for _, rows in table.groupby("place", sort=False))
    assert near["probability"][[6, 24]].tolist() == [0, 1]
    assert near.loc[24, ["tropical_storm_probability", "typhoon_probability"]].tolist() == [
        0.8,
        0.4,
    ]
    # They arrive at 11, 12, ... 20 h.
    assert near.loc[0, "earliest_time"] == pd.Timestamp("2016-09-12T12")
    assert near.loc[0, "likeliest_time"].hour in (15, 16)
    assert far["likeliest_time"].isna().all()
    assert (near["valid_time"] - near["init_time"]).dt.total_seconds().tolist()[-1] == 24 * 3600


def test_landfall_is_where_most_members_first_come_ashore():
    # At 25S, Australia's east coast is near 152.3E. The last member stays at sea.
    lon = [[158, 155, 152, 149]] * 3 + [[158, 160, 162, 164]]
    found = landfall(ensemble([[-25.0], [-25.1], [-24.9], [-25.0]], lon, [50, 45, 30, 20])).iloc[0]
    assert (found["probability"], found["place_probability"], found["wind_ms"]) == (0.75, 0.75, 45)
    assert found["lon"] == pytest.approx(152.5, abs=0.7)
    assert 10 <= found["likeliest_time"].hour <= 12
    inland = landfall(ensemble([[-25.0]], [140, 138, 136])).iloc[0]
    assert inland["probability"] == 0
    assert pd.isna(inland["likeliest_time"])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("name,lat,lon\n高雄,22.6,120.3\nSuva,-18.1,-178.5\n", "utf-8-sig"),
        (
            "Our ports\nid;Port;Latitude;Longitude\n1;高雄;22,6;120,3\n\n2;Suva;18,1S;178,5W",
            "utf-16",
        ),
        (
            "lon\tlat\twhere\tdate\r\n120.3°E\t22.6°N\t高雄\t\r\n178.5W\t18.1 S\tSuva\tx\r\n",
            "utf-8",
        ),
    ],
)
def test_places_as_users_save_them(tmp_path, text, encoding):
    (path := tmp_path / "places.csv").write_bytes(text.encode(encoding))
    expected = [["高雄", 22.6, 120.3], ["Suva", -18.1, -178.5]]
    assert read_places(path).to_numpy().tolist() == expected
    read_places(path).to_excel(book := tmp_path / "places.xlsx", index=False)
    assert read_places(book).to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("name,lat,lon\nA,1,2\nB,120,22\n", "line 3: that is no position"),
        ("name,lat,lon\nA,tbd,tbd\nB,1,22\nC,1,2\n", "line 2: an unreadable lat"),
        ("name,lat,lon\nA,1,2\nB,,22\n", "line 3: that is no position"),
        ("name,lat,lon\nA,1,2\nC,1,2\nMiami, FL,25,-80\n", "line 4: more cells"),
        ("A,1,2\nB,3,4\n", "the headings name, lat and lon"),
        ("name,lat,east\nA,1,2\n", "one of longitudes"),
        ("lat,lon\n" + "1,2\n" * 10_001, "limit of 10,000"),
    ],
    ids=range(7),
)
def test_a_bad_table_of_places_is_refused_by_its_line(tmp_path, text, reason):
    (path := tmp_path / "places.csv").write_text(text)
    with pytest.raises(TcjaxError, match=reason):
        read_places(path)


@pytest.mark.parametrize("others", ["capacity,port", "transport,Site Name", "country_name,city"])
def test_a_place_has_the_name_that_its_table_means(tmp_path, others):
    (path := tmp_path / "p.csv").write_text(f"{others},lat,lon\n# A remark\n#500,#3 Berth,1,2\n")
    assert read_places(path)["name"].tolist() == ["#3 Berth"]
    assert read_places(read_places(path).set_index("name"))["name"].tolist() == ["#3 Berth"]


@pytest.mark.parametrize("leads_h", [[0, 12], [12], 12])
def test_pieces_of_tracks_give_no_chances(leads_h):
    with pytest.raises(TcjaxError, match="Select lead times afterwards"):
        strike_probability(ensemble([[0.0]], [0, 4, 8]).sel(lead_h=leads_h), 0, 4)


def test_the_map_shades_where_members_pass_and_takes_no_name_for_mathematics():
    figure = drawn(made_up(members=3), places={r"$\x$": (25, 127)}, strikes=True)
    figure.draw_without_rendering()
    (shades,) = [each for each in figure.axes[0].collections if hasattr(each, "levels")]
    shaded = [
        any(x.contains_point(at) for x in shades.get_paths()) for at in [(124, 23), (124, 18)]
    ]
    assert shaded == [True, False]
    assert {r"$\x$", "80 to 100%"} <= set(words_of(figure))


@pytest.fixture
def command(tmp_path):
    tracks = write_tracks(tmp_path / "t.csv", storm(1, "2024-08-01", lon=132))
    far = "".join(f"Far {i},-20,{i}\n" for i in range(25))
    (tmp_path / "p.csv").write_text(f"site,lat,lon\n{far}=Taipei,25,121.5\n[b]Ahead,19.5,124.5\n")
    return "forecast", "--tracks", tracks, "--places", tmp_path / "p.csv"


def test_the_command_prints_likely_places_and_writes_them_all(tcjax, command, tmp_path):
    out = tmp_path / "s.csv", tmp_path / "s.png"
    printed = tcjax(*command, "--radius-km", 200, "--strikes-out", *out).out
    assert "within 200 km" in printed
    assert printed.index("[b]Ahead") < printed.index("=Taipei") < printed.index("Left out: 25 rows")
    assert "Next landfall" in printed
    assert out[1].read_bytes().startswith(b"\x89PNG")
    table = pd.read_csv(out[0])
    assert len(table) == 27 * 21
    taipei = table[table["place"] == "'=Taipei"]
    expected = strike_probability(library_forecast(command), 25, 121.5, 200)[0]
    np.testing.assert_allclose(taipei["probability"], expected, atol=1e-4)
    assert 0 < taipei["typhoon_probability"].iloc[-1] < taipei["probability"].iloc[-1]


def test_landfall_needs_no_places(tcjax, command):
    printed = tcjax(*command[:3], "--landfall").out
    assert (
        f"{landfall(library_forecast(command))['probability'][0]:.0%}" in printed.split("Next")[1]
    )


def library_forecast(command):
    return tcjax.forecast(command[2], members=2000)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("--strikes-out p.csv", "among the inputs"),
        ("--strikes-out s.nc", "cannot hold strikes"),
        ("--strikes-out s.csv --out s.csv", "both name"),
        ("--strikes-out s.png --time all", "one forecast a storm"),
        ("--radius-km 0", "--radius-km cannot be 0"),
    ],
)
def test_the_command_refuses_before_it_writes(
    refusal, command, tmp_path, monkeypatch, words, reason
):
    monkeypatch.chdir(tmp_path)
    assert reason in refusal(*command, *words.split())
    assert {path.name for path in tmp_path.iterdir()} == {"t.csv", "p.csv"}
