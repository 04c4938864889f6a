import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tcjax import read_tracks
from tcjax.errors import TcjaxError
from tcjax.sources.tracks import read_forecasts
from tcjax.sources.tracks.deck_lines import as_numbers, read_numbers, split_lines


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


@pytest.mark.parametrize(
    "faulty",
    [row(2005080000), row(2007080118), row(2005080118, lat="10"), row(2005080118, knots="4O")],
)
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


def test_a_landfall_keeps_its_minutes(tmp_path):
    landfall = row(2005080100).replace("   , BEST", " 45, BEST")
    (tmp_path / "b.dat").write_text(f"{row(2005080100)}\n{landfall}")
    assert read_tracks(tmp_path)["time"].dt.minute.to_numpy().tolist() == [0, 45]


def test_a_run_of_mistyped_years_does_not_become_a_storm(tmp_path):
    times = [2005080100, *range(2007080200, 2007080600, 100), 2005080600]
    (tmp_path / "b.dat").write_text("\n".join(map(row, times)))
    assert read_tracks(tmp_path)["storm_id"].to_numpy().tolist() == ["WP072005"] * 2


A_DECK = """\
WP, 07, 2005080106, 01, CARQ,  -6, 100N, 1400E,  30,    0
WP, 07, 2005080106, 01, CARQ,   0, 105N, 1390E,  35, 1000, TS,  34
WP, 07, 2005080106, 01, CARQ,   0, 105N, 1390E,  35, 1000, TS,  50
WP, 07, 2005080106, 02, WRNG,   0, 106N, 1391E,  35
WP, 07, 2005080106, 03, MINE,  12, 115N, 1795W,  90,  950, XX,  34
WP, 07, 2005080106, 03, MINE,  12, 115N, 1795W,  90,  950, XX,  50
WP, 07, 2005080106, 03, WIND,  12,   0N,    0W,  45,    0
WP, 07, 2005080106, 03, WIND,  24,   0N,    0W,   0,    0
WP, 07, 2005080118, 01, CARQ, -12, 109N, 1399E,  45,    0
WP, 07, 2005080118, 01, CARQ,  -6, 110N, 1380E,  45,    0
WP, 07, 2005080118, 01, CARQ,   0, 115N, 1370E,  50,  990
"""


@pytest.mark.parametrize("order", [1, -1])
def test_an_a_deck_gives_each_fix_as_it_was_first_known(tmp_path, order):
    (tmp_path / "a.dat").write_text("\n".join(A_DECK.splitlines()[::order]))
    assert read_tracks(tmp_path)["lat"].to_numpy().tolist() == [10, 10.5, 11, 11.5]


def test_an_a_decks_forecasts(tmp_path):
    (tmp_path / "a.dat.gz").write_bytes(gzip.compress(A_DECK.encode()))
    mine, wind = read_forecasts(tmp_path).itertuples()
    assert mine[1:9] == (
        *("MINE", "WP072005", "", pd.Timestamp("2005-08-01T06"), 12),
        *(pd.Timestamp("2005-08-01T18"), 11.5, 180.5),
    )
    assert (mine.wind_ms, mine.pressure_hpa, mine.wind_period_min) == (pytest.approx(46.3), 950, 1)
    assert np.isnan([wind.lat, wind.lon, wind.pressure_hpa]).all()
    assert wind.wind_ms == pytest.approx(23.15)


def test_rows_for_other_radii_and_a_deck_given_twice_change_nothing(tmp_path, caplog):
    once = read(tmp_path, A_DECK, reader=read_forecasts)
    assert read(tmp_path, A_DECK * 2, reader=read_forecasts).equals(once)
    assert not caplog.text


def test_a_faulty_row_inside_a_run_is_dropped_by_its_line(tmp_path, caplog):
    rows = [
        "0, 100N, 1400E, 30",
        "12, 110, 1390E, 35",
        "24,          120N  , 1380E",
        "36, 1é0N, 1370E",
    ]
    text = "".join(f"WP, 07, 2005080106, 03, {name}, {x}\n" for name in "AB" for x in rows)
    found = read(tmp_path, f"# A remark\n\n{text}", reader=read_forecasts)
    assert found[["lead_h", "lat"]].to_numpy().tolist() == [[0, 10], [24, 12]] * 2
    assert "dropped 4 fixes with values that cannot be read (line 4," in caplog.text


@given(st.lists(st.lists(st.text(" 019-NSEWé", max_size=10), max_size=7), min_size=1, max_size=6))
def test_numbers_are_the_same_by_the_bytes_and_by_the_line(rows):
    text = "\n".join(",".join(["WP, 07, 2005080106, 01, CARQ", *cells]) for cells in rows)
    np.testing.assert_array_equal(read_numbers(text), as_numbers(split_lines(text)))


def test_a_real_a_deck_cut_at_any_cycle_has_the_same_fixes(reference, tmp_path):
    deck = reference / "tracks/atcf/aal012023.dat"
    whole, lines = read_tracks(deck).to_dataframe(), deck.read_text().splitlines()
    assert len(whole) == 9
    for time in whole["time"][4:]:
        known = [line for line in lines if line[8:18] <= f"{time:%Y%m%d%H}"]
        (tmp_path / "a.dat").write_text("\n".join(known))
        assert read_tracks(tmp_path).to_dataframe().equals(whole[whole["time"] <= time])
    assert {"AVNO", "CLP5"} <= set(read_forecasts(deck)["model"])


def test_every_real_b_deck_reads(reference):
    fixes = read_tracks(reference / "tracks/jtwc").to_dataframe()
    assert (fixes["storm_id"].nunique(), len(fixes)) == (2258, 65_030)
    # The files of 1997 give this number to two storms.
    assert {"WP021997", "WP021997_2"} <= set(fixes["storm_id"])
    # These came close, whereas 63 others are filed twice, as WP391961 and WP581961 are.
    assert {"WP081954", "WP091954", "WP331965", "WP341965"} <= set(fixes["storm_id"])
    assert len({"WP391961", "WP581961"} & set(fixes["storm_id"])) == 1
    assert len(set(read_tracks(reference / "tracks/atcf")["storm_id"].to_numpy())) == 6


def test_the_real_jtwc_archive(reference):
    counts = [
        len(set(read_tracks(reference / f"tracks/jtwc/bwp{year}.zip")["storm_id"].to_numpy()))
        for year in range(2001, 2006)
    ]
    assert counts == [33, 33, 27, 32, 25]
    awkward = [reference / f"tracks/jtwc/bwp{year}.zip" for year in (1953, 1969, 1983, 1996, 2019)]
    times = read_tracks(awkward).to_dataframe().groupby("storm_id")["time"]
    assert (times.max() - times.min()).max().days < 40


def test_a_deck_cut_inside_a_wind_loses_that_fix(tcjax, tmp_path):
    whole = row(2005080118, knots=135)
    (tmp_path / "b.dat").write_text(f"{DECK}\n{whole[: whole.index('135') + 2]}")
    printed = tcjax("tracks", tmp_path / "b.dat")
    assert (printed.out, "dropped 1 fix" in printed.err) == (CSV, True)


def deck(storm, technique, start, fixes=4, lat=10.0, lead_h=lambda step: 0, name=""):
    """Six-hourly rows of a storm that goes north by half a degree each time."""
    return "".join(
        row(f"{time:%Y%m%d%H}", f"{lat * 10 + 5 * step:.0f}N", name=name, storm=storm).replace(
            "BEST,   0", f"{technique}, {lead_h(step)}"
        )
        + "\n"
        for step, time in enumerate(pd.date_range(start, periods=fixes, freq="6h"))
    )


def read(folder, *decks, reader=lambda folder: read_tracks(folder).to_dataframe()):
    for number, text in enumerate(decks):
        (folder / f"{number}.dat").write_text(text)
    return reader(folder)


def firsts(table, column="time"):
    return table.groupby("storm_id")[column].min().dt.strftime("%Y-%m-%d").to_dict()


@pytest.mark.parametrize("technique", ["BEST", "ASYM"])
def test_a_best_tracks_date_is_its_time_whatever_hours_have_elapsed(tmp_path, technique):
    fixes = read(tmp_path, deck("AL, 03", technique, "2012-09-04", lead_h=lambda step: 6 * step))
    assert fixes["time"].tolist() == list(pd.date_range("2012-09-04", periods=4, freq="6h"))


@pytest.mark.parametrize(
    ("technique", "agency", "period_min"), [("BJMA", "JMA", 10), ("MINE", "unknown", 1)]
)
def test_a_best_track_may_have_another_technique(tmp_path, technique, agency, period_min):
    fixes = read(tmp_path, deck("WP, 03", technique, "2012-09-04"))
    assert fixes["lat"].tolist() == [10, 10.5, 11, 11.5]
    assert fixes.loc[0, ["agency", "wind_period_min"]].tolist() == [agency, period_min]


@pytest.mark.parametrize(
    "text",
    [
        deck("WP, 03", "MINE", "2012-09-04", lead_h=lambda step: 24),
        deck("WP, 03", "MINE", "2012-09-04") + deck("WP, 03", "YOUR", "2012-09-04"),
    ],
    ids=["one lead", "two models' analyses"],
)
def test_forecasts_do_not_pass_for_a_best_track(tmp_path, text):
    with pytest.raises(TcjaxError, match="found no tracks"):
        read(tmp_path, text)


def test_comments_and_headings_are_no_faulty_rows(tcjax, tmp_path, caplog):
    preface = "# Terms of use, in brief\n  # BEGIN DATA\nBASIN, CY, YYYYMMDDHH\n"
    assert len(read(tmp_path, preface + A_DECK, reader=read_forecasts)) == 2
    assert not caplog.text
    (tmp_path / "0.dat").write_text(preface + DECK)
    assert tcjax("tracks", tmp_path) == (CSV, "")


@pytest.mark.parametrize(
    ("storm", "storm_id"), [("EP, 11", "EP11"), ("EP,  11E", "EP11"), ("TG, 0002", "TG0002")]
)
def test_the_trackers_genesis_column_is_passed_over(tmp_path, storm, storm_id):
    text = "".join(
        f"{storm}, 2021090312_F000_140N_1100W_11E, 2021090312, 03, AVNO, {values}, 998, XX\n"
        for values in ("000, 140N, 1100W, 30", "012, 146N, 1112W, 40")
    )
    rows = read(tmp_path, text, reader=read_forecasts)
    assert rows[["model", "storm_id", "lead_h", "lat", "lon"]].to_numpy().tolist() == [
        ["AVNO", f"{storm_id}2021", 0, 14, 250],
        ["AVNO", f"{storm_id}2021", 12, 14.6, 248.8],
    ]


@pytest.mark.parametrize("agency", [None, "cphc", "jtwc", "nhc", "usa"])
def test_the_central_pacifics_decks_are_the_cphcs(tmp_path, agency):
    (tmp_path / "b.dat").write_text(deck("CP, 01", "BEST", "2012-12-10"))
    fixes = read_tracks(tmp_path, agency=agency).to_dataframe()
    expected = ["CP012012", "CPHC", 1]
    assert fixes.loc[0, ["storm_id", "agency", "wind_period_min"]].tolist() == expected
    again = read_tracks(fixes.drop(columns="wind_period_min")).to_dataframe()
    assert again.loc[0, ["storm_id", "agency", "wind_period_min"]].tolist() == expected


@pytest.mark.parametrize("name", ["", "MINE"])
@pytest.mark.parametrize("stale_start", ["2012-06-01", "2012-08-22"])
def test_the_numbered_storm_keeps_its_id_from_an_earlier_system(tmp_path, name, stale_start):
    text = "".join(
        deck("WP, 09", technique, start, fixes, lat, name=called)
        for start, fixes, lat, called in [
            (stale_start, 9, 25, "INVEST"),
            ("2012-09-04", 4, 8, name),
        ]
        for technique in ("CARQ", "AVNO")
    )
    expected = {"WP092012": "2012-09-04", "WP092012_2": stale_start}
    fixes = read(tmp_path, text)
    assert firsts(fixes) == firsts(read_forecasts(tmp_path), "init_time") == expected
    assert fixes.groupby("storm_id")["name"].first().tolist() == [name, ""]


def test_stale_forecasts_neither_set_the_season_nor_take_another_storms_id(tmp_path):
    stale = deck("WP, 03", "AVNO", "2011-12-20") + deck("WP, 03", "AVNO", "2012-03-31", fixes=1)
    text = stale + deck("WP, 03", "CARQ", "2012-02-01") + deck("WP, 03", "AVNO", "2012-02-01")
    assert firsts(read(tmp_path, text)) == {"WP032012": "2012-02-01"}
    assert firsts(read_forecasts(tmp_path), "init_time") == {
        "WP032011_2": "2011-12-20",
        "WP032012": "2012-02-01",
        "WP032012_2": "2012-03-31",
    }


def test_stale_cycles_of_a_storm_that_has_its_own_deck_are_dropped(tmp_path):
    later = deck("AL, 09", "CARQ", "2012-08-01", fixes=9) + deck("AL, 09", "CARQ", "2012-09-04")
    fixes = read(tmp_path, later, deck("AL, 05", "CARQ", "2012-08-01", fixes=8))
    assert firsts(fixes) == {"AL052012": "2012-08-01", "AL092012": "2012-09-04"}


@pytest.mark.parametrize("joined", [False, True])
def test_a_storm_with_a_deck_in_each_of_two_basins_is_one(tmp_path, joined):
    decks = deck("AL, 04", "BEST", "2012-07-01", 6), deck("EP, 08", "BEST", "2012-07-01", 10, 10.1)
    fixes = read(tmp_path, *(["".join(decks)] if joined else decks))
    assert fixes["storm_id"].tolist() == ["EP082012"] * 10


@pytest.mark.parametrize(
    "other",
    [deck("EP, 08", "BEST", "2012-07-01", 8, 11), deck("EP, 08", "BEST", "2012-07-02T12", 8, 13)],
    ids=["a degree apart", "born of the first's remnant"],
)
def test_storms_in_decks_that_only_come_close_stay_two(tmp_path, other):
    assert len(firsts(read(tmp_path, deck("AL, 04", "BEST", "2012-07-01", 8), other))) == 2


def test_real_a_decks_have_the_ids_of_their_files(reference):
    archive = reference / "guidance/adecks/2011.zip"
    born = firsts(read_tracks(archive).to_dataframe())
    ids = {name[1:9].upper() for name in zipfile.ZipFile(archive).namelist()}
    assert set(born) == ids | {"AL192011_2", "AL192011_3"}
    assert [born[f"AL{number}2011"][5:7] for number in (18, 19)] == ["10", "11"]


def test_otto_crossed_central_america_as_one_storm(reference):
    ids = firsts(read_tracks(reference / "guidance/bdecks").to_dataframe())
    assert {"AL162016", "EP222016"} & set(ids) == {"EP222016"}
    assert {"AL102010", "EP112010", "AL072017", "EP122017"} <= set(ids)
