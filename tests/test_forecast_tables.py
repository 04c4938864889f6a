import pandas as pd
import pytest

from tcjax import TcjaxError
from tcjax.config import Needs
from tcjax.sources.tracks import read_forecasts
from tests.samples import samples_of, storm

# Lead, latitude and longitude.
WEST = [(0, 15, 130), (24, 17, 126), (48, 20, 123)]
EAST = [(0, 12, 150), (24, 13, 146), (48, 15, 142)]
BESIDE = [(0, 15, 131), (24, 16, 130), (48, 19, 124)]


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "theirs.csv").write_text(text)
        return read_forecasts(tmp_path / "theirs.csv", **options)

    return read


def without_ids(points):
    rows = [f"2021070100,{lead_h},{lat},{lon}\n" for lead_h, lat, lon in points]
    return "init_time,lead_h,lat,lon\n" + "".join(rows)


@pytest.mark.parametrize(
    ("points", "forecasts"),
    [
        (WEST, [WEST]),
        (WEST + WEST, [WEST]),
        (WEST + EAST, [WEST, EAST]),
        (WEST + BESIDE, [WEST, BESIDE]),
        (sorted(WEST + EAST), [EAST, WEST]),
        ((WEST + EAST)[::-1], [EAST, WEST]),
        (sorted(WEST[:1] + EAST), [EAST, WEST[:1]]),
        (WEST + EAST[1:], [WEST, EAST[1:]]),
        ([WEST[1], EAST[1]], [[WEST[1]], [EAST[1]]]),
    ],
)
def test_forecasts_without_ids_are_all_kept_and_told_apart(read, points, forecasts):
    rows = read(without_ids(points))
    assert set(rows["storm_id"]) == {""}
    by_track = rows.groupby("track")[["lead_h", "lat", "lon"]]
    assert [list(track.itertuples(index=False)) for _, track in by_track] == forecasts


def test_forecasts_that_cannot_be_told_apart_are_refused(read):
    with pytest.raises(TcjaxError, match=r"theirs.csv, line \d: .* Add a `storm_id`"):
        read(without_ids(sorted(WEST + BESIDE)))


def test_a_forecast_with_a_blank_id_goes_by_its_name_or_by_nothing(read):
    rows = read(
        "storm_id,name,init_time,lead_h,lat,lon\nA,,2021070100,0,10,130\nA,,2021070100,6,10,129\n"
        ",Bess,2021070100,6,10,150\n,,2021070100,6,10,170\n"
    )
    assert rows["storm_id"].tolist() == ["", "A", "A", "Bess"]
    assert set(rows["track"]) == {0}


WEATHER_LAB = """\
# Terms of use
init_time,track_id,sample,valid_time,lead_time,lead_time_hours,lat,lon,\
minimum_sea_level_pressure_hpa,maximum_sustained_wind_speed_knots,radius_of_maximum_winds_km
2021-07-01 00:00:00,WP402021,0.0,2021-07-01 00:00:00,0 days 00:00:00,0,10,130,990,90,30
2021-07-01 00:00:00,WP402021,0.0,2021-07-02 06:00:00,1 days 06:00:00,30,12,127,980,90,30
"""


def test_weather_labs_table(read):
    rows = read(WEATHER_LAB)
    assert rows["lead_h"].tolist() == [0, 30]
    first = rows.iloc[0][["model", "wind_ms", "pressure_hpa", "wind_period_min"]]
    assert first.tolist() == ["theirs", pytest.approx(46.3), 990, 1]


def test_each_ensemble_member_is_a_model_of_its_own(tmp_path):
    row = WEATHER_LAB.splitlines(keepends=True)[-1]
    others = row.replace(",0.0,", ",1.0,").replace(",12,", ",13,") + row.replace(",0.0,", ",-1,")
    (tmp_path / "OURS_2021_07_01T00_00_paired.csv").write_text(WEATHER_LAB + others)
    rows = read_forecasts(tmp_path).query("lead_h == 30")
    lats = dict(zip(rows["model"], rows["lat"], strict=True))
    assert lats == {"OURS": 12, "OURS member 0": 12, "OURS member 1": 13}


def test_one_member_is_named_apart_from_its_model_in_a_deck(tmp_path):
    (tmp_path / "a.dat").write_text("WP, 01, 2021070100, 03, AVNO, 24, 100N, 1300E\n")
    (tmp_path / "b.csv").write_text(
        "model,member,id,init,lead,lat,lon\nAVNO,1,WP012021,2021070100,24,11,130\n"
    )
    assert read_forecasts(tmp_path)["model"].tolist() == ["AVNO", "AVNO member 1"]


def test_members_in_an_unknown_column_are_asked_about(read):
    rows = [f"A,{run},2021070100,24,1{run},130\n" for run in range(3)]
    text = "id,run,init_time,lead_h,lat,lon\n" + "".join(rows)
    with pytest.raises(TcjaxError, match=r'line 3: .* `columns=."member": '):
        read(text)
    assert read(text, columns={"member": "run"})["model"].nunique() == 3


@pytest.mark.parametrize(
    ("heading", "lead"),
    [("lead", "36 h"), ("lead", "36:00:00"), ("lead", '"1 day, 12:00:00"'), ("lead (days)", "1.5")],
)
def test_spellings_of_one_lead(read, heading, lead):
    assert read(f"init,{heading},lat,lon\n2021070100,{lead},10,130\n")["lead_h"].item() == 36


def test_evaluate_takes_the_options_for_reading_forecasts(tcjax, refusal, tmp_path):
    text = "起報,tau,lat,lon,wind\n01/07/2021 08:00,24,10,130,90\n"
    (tmp_path / "theirs.csv").write_bytes(text.encode("big5"))
    data, out = tmp_path / "set", tmp_path / "scores"
    samples_of(storm(1, "2021-06-30", lat=10, lon=134, north=0), None, Needs(), data)
    command = "evaluate", "--model", "extrapolation", "--data", data, "--split", "all", "--out", out
    options = (
        "--wind-unit kt --date-order dmy --time-zone +8 --encoding big5 --columns init_time=起報"
    )
    tcjax(*command, "--forecasts", tmp_path / "theirs.csv", *options.split())
    row = pd.read_csv(out / "forecasts.csv").query("model == 'theirs'").iloc[-1]
    assert (row["init_time"], row["wind_ms"]) == ("2021-07-01T00:00:00Z", pytest.approx(46.3))
    assert "--agency chooses among --tracks" in refusal(*command, "--agency", "jma")
