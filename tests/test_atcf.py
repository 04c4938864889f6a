import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tcjax import TcjaxError, read_tracks


def row(time, lat="100N", lon="1400E", knots=35, hpa=1000, name="", storm="WP, 07"):
    return (
        f"{storm}, {time},   , BEST,   0, {lat}, {lon}, {knots}, {hpa}, TS,"
        + " 0," * 16
        + f" {name}, D,"
    )


DECK = "\n".join(
    [
        "WP, 07, 2005080100,   , BEST,   0,  15S, 1795W",
        row(2005080106, knots=0, hpa=9999, name="INVEST"),
        row(2005080112, knots=90, name="Mine"),
        row(2005080112, knots=90, name="Mine"),
        row(2005080115, knots=-999, hpa=-1, name="\0\0"),
    ]
)

CSV = """\
storm_id,name,time,lat,lon,wind_ms,pressure_hpa
WP072005,Mine,2005-08-01T00:00:00Z,-1.5,180.5,,
WP072005,Mine,2005-08-01T06:00:00Z,10.0,140.0,,
WP072005,Mine,2005-08-01T12:00:00Z,10.0,140.0,46.3,1000.0
WP072005,Mine,2005-08-01T15:00:00Z,10.0,140.0,,
"""


def test_a_b_deck_reads_loose_or_zipped(tcjax, tmp_path):
    (tmp_path / "b.dat").write_text(DECK)
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.writestr("2005/b.txt", DECK.replace("\n", "\r\n"))
        archive.writestr("notes.txt", "Misprints corrected.")
    assert tcjax("tracks", tmp_path / "b.dat") == (CSV, "")
    assert tcjax("tracks", tmp_path / "b.zip").out == CSV


@pytest.mark.parametrize("faulty", [row(2005080000), row(2007080118), row(2005080118, lat="10")])
def test_a_faulty_row_is_dropped_and_named(tcjax, tmp_path, faulty):
    (tmp_path / "b.dat").write_text(f"{DECK}\n{faulty}")
    printed = tcjax("tracks", tmp_path / "b.dat")
    assert printed.out == CSV
    assert "line 6, Mine" in printed.err


def test_joined_decks_stay_separate_storms(tmp_path):
    rows = [
        row(2005080100),
        row(2006091000),
        row(2006123118, storm="WP, 01"),
        row(2007010100, storm="WP, 01"),
    ]
    (tmp_path / "b.dat").write_text("\n".join(rows))
    ids = read_tracks(tmp_path)["storm_id"].to_numpy().tolist()
    assert ids == ["WP072005", "WP072006", "WP012007", "WP012007"]


def test_a_southern_season_starts_in_july(tmp_path):
    rows = [row(time, lat="150S", storm="SH, 05") for time in (2004011000, 2004120100)]
    (tmp_path / "b.dat").write_text("\n".join(rows))
    assert read_tracks(tmp_path)["storm_id"].to_numpy().tolist() == ["SH052004", "SH052005"]


@given(cut=st.integers(0, len(DECK)), skipped=st.integers(0, 60), noise=st.text(max_size=8))
def test_garbled_text_gives_fixes_or_our_own_error(tmp_path_factory, cut, skipped, noise):
    path = tmp_path_factory.getbasetemp() / "garbled.dat"
    path.write_bytes((DECK[:cut] + noise + DECK[cut + skipped :]).encode())
    try:
        tracks = read_tracks(path)
    except TcjaxError:
        return
    assert np.isfinite(tracks["lat"] + tracks["lon"]).all()


def test_the_real_jtwc_archive(reference):
    counts = [
        len(set(read_tracks(reference / f"tracks/jtwc/bwp{year}.zip")["storm_id"].to_numpy()))
        for year in range(2001, 2006)
    ]
    assert counts == [33, 33, 27, 32, 25]
    awkward = [reference / f"tracks/jtwc/bwp{year}.zip" for year in (1953, 1969, 1983, 1996, 2019)]
    times = read_tracks(awkward).to_dataframe().groupby("storm_id")["time"]
    assert (times.max() - times.min()).max().days < 40


def test_two_agencies_are_not_mixed(refusal, reference, tmp_path):
    both = [reference / "tracks/jtwc/bwp2005.zip", reference / "tracks/cma/CH2005BST.txt"]
    message = refusal("prepare", "--config", "cliper", "--tracks", *both, "--out", tmp_path / "set")
    assert "CMA and JTWC" in message
