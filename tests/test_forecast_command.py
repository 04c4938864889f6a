import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.image import imread

from tcjax import load, strike_probability
from tcjax.sources.tracks import TRACK_COLUMNS
from tests.samples import storm


def write_tracks(path, *storms):
    pd.concat(storms)[TRACK_COLUMNS].to_csv(path, index=False)
    return path


@pytest.fixture
def tracks(tmp_path):
    """The first ends at 18.9N 133.5E on 4 August at 06 UTC, six hours after the second."""
    first, second = storm(1, "2024-08-01"), storm(2, "2024-08-01", fixes=13, lon=155)
    return write_tracks(tmp_path / "tracks.csv", first, second.assign(name="[/bold]"))


@pytest.fixture
def command(tracks):
    return "forecast", "--model", "cliper-wnp", "--tracks", tracks


def test_the_table_shows_each_living_storm_and_the_age_of_its_start(tcjax, command):
    printed = tcjax(*command, "--agency", "cma", "--knots")
    assert "[/bold] (CMA-2024-02)" in printed.out
    assert "Forecast by cliper-wnp from Sun 04 Aug 2024 06:00 UTC" in printed.out
    assert re.search(r"0 h +Sun 04 Aug 06:00 +18.9N 133.5E +66 +974", printed.out)  # 34 m/s
    assert re.search(r"120 h +Fri 09 Aug 06:00", printed.out)
    assert printed.out.count("2-minute mean") == printed.out.count("not an official warning") == 2
    assert re.search(r"Storm1 .* 2024-08-04T06 UTC, \d+ (days|years) ago\.", printed.err)
    assert "ago and 6 h before the tracks' last time" in printed.err


def test_with_no_model_it_names_its_choice_and_gives_a_fresh_age_in_hours(tcjax, tmp_path):
    last = pd.Timestamp.now("UTC").tz_localize(None).floor("6h") - pd.Timedelta(hours=12)
    fixes = storm(1, str(last - pd.Timedelta(hours=24)), fixes=5)
    printed = tcjax("forecast", "--tracks", write_tracks(tmp_path / "now.csv", fixes))
    assert "Forecast by cliper-wnp" in printed.out
    assert re.search(r"UTC, 1[2-8] h ago\.", printed.err)


def test_all_times_are_a_row_each_and_a_panel_a_storm(tcjax, command, tmp_path):
    table = tcjax(*command, "--time", "all", "--storm", "storm1").out
    assert len(re.findall(r"^ *2024-08-\d\dT\d\d", table, re.MULTILINE)) == 13
    assert re.search(r"at 24 h .* at 72 h", table)
    tcjax(*command, "--time", "all", "--out", tmp_path / "map.png")
    height, width, _ = imread(tmp_path / "map.png").shape
    assert width > 1.5 * height


def test_files_hold_the_forecast_that_python_gives(tcjax, command, tracks, tmp_path):
    paths = [tmp_path / "out" / f"f.{suffix}" for suffix in ("csv", "nc", "dat", "geojson")]
    printed = tcjax(*command, "--time", "2024080300", "--members", 4, "--out", *paths)
    assert not printed.out
    assert "starts from" not in printed.err
    assert set((tmp_path / "out").iterdir()) == set(paths)
    expected = load("cliper-wnp").forecast(tracks, time="2024-08-03T00", members=4)
    read = xr.load_dataset(paths[1]).drop_vars(["member", "trajectory"])
    xr.testing.assert_equal(read.reset_coords(["lat", "lon"]), expected)
    np.testing.assert_allclose(pd.read_csv(paths[0])["lon"], expected["lon"].values.flat, atol=1e-4)


def test_a_place_has_one_probability_however_it_is_written(tcjax, command, tracks, tmp_path):
    command = *command, "--storm", "Storm1", "--out", tmp_path / "f.nc"
    plain = tcjax(*command, "--place", "21", "-229.5").out
    assert "member" not in xr.load_dataset(tmp_path / "f.nc").dims
    assert tcjax(*command, "--place", "21n,", "130.5°E", "--members", 3).out == plain
    assert xr.load_dataset(tmp_path / "f.nc").sizes["member"] == 3
    (row,) = re.findall(r"^ 21.0N 130.5E +\S+% .*", plain, re.MULTILINE)[:1]
    ensemble = load("cliper-wnp").forecast(tracks, storm="Storm1", members=2000)
    shares = strike_probability(ensemble, 21, 130.5).sel(lead_h=[24, 48, 72, 96, 120])[0]
    assert re.findall(r"\S+%", row)[:5] == [f"{share:.0%}" for share in shares.values]
    assert "17.7S 178.0W" in tcjax(*command, "--place", "-17.7", "178W").out


@pytest.mark.parametrize("place", ["120.3 22.6", "120.3E 22.6N", "22.6 Taipei", "nan 120", "5 400"])
def test_what_is_no_place_is_refused(refusal, command, place):
    assert "latitude and then its longitude" in refusal(*command, "--place", *place.split())


@pytest.mark.parametrize(
    ("out", "reason"),
    [
        ("f.txt", ".geojson"),
        (".", "is a folder"),
        ("tracks.csv", "among the inputs"),
        ("tracks.csv/f.png", "cannot be written"),
    ],
)
def test_every_output_is_checked_before_any_is_written(refusal, command, tracks, out, reason):
    before = tracks.read_bytes()
    assert reason in refusal(*command, "--out", tracks.parent / "good.csv", tracks.parent / out)
    assert [file.read_bytes() for file in tracks.parent.iterdir()] == [before]


def test_a_file_in_a_folder_of_inputs_is_not_overwritten(refusal, tracks):
    assert "among the inputs" in refusal("forecast", "--tracks", tracks.parent, "--out", tracks)


def test_too_many_storms_for_a_map_are_refused_before_any_is_forecast(refusal, tmp_path):
    storms = (storm(i, f"2024-08-{i:02}") for i in range(1, 14))
    tracks = write_tracks(tmp_path / "season.csv", *storms)
    # This model would refuse to forecast them, as it has no fields.
    words = "--model", "afr-wnp-2016", "--time", "all", "--out", tmp_path / "map.png"
    assert "12 storms, not 13" in refusal("forecast", "--tracks", tracks, *words)


def test_a_table_does_not_wait_for_the_libraries_of_files(tracks):
    code = "import sys, tcjax.cli; assert not tcjax.cli.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, "forecast", "--tracks", tracks]
    loaded = subprocess.check_output(command, text=True).split()
    assert not {"matplotlib", "netCDF4", "shapely"} & set(loaded)
