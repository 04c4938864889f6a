import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tcjax import TcjaxError, read_tracks

FILE = """\
66666 0000    4 0001 9901 0 3 Early\t\t     20240101
1998123118 1  50 1795 1004       0
1999010100 2  55 1805 1000      18   20
1999010103 2  57 1810    0      20
1999010106 2  60 1820  995       9
66666 0000    1 0002 0000 0 6 (nameless)(-)1    20240101
1999030100 1 100 1300 1004      13
66666 0000    1 0002 9902,9903 0 6                 20240101
1999022800 1  90 1310 1006      10"""

CSV = """\
storm_id,name,time,lat,lon,wind_ms,pressure_hpa
CMA-1999-01,Early,1998-12-31T18:00:00Z,5.0,179.5,,1004.0
CMA-1999-01,Early,1999-01-01T00:00:00Z,5.5,180.5,18.0,1000.0
CMA-1999-01,Early,1999-01-01T03:00:00Z,5.7,181.0,20.0,
CMA-1999-01,Early,1999-01-01T06:00:00Z,6.0,182.0,9.0,995.0
CMA-1999-02,,1999-02-28T00:00:00Z,9.0,131.0,10.0,1006.0
CMA-1999-02-1,,1999-03-01T00:00:00Z,10.0,130.0,13.0,1004.0
"""


@pytest.fixture
def write(tmp_path):
    def write(text, name="tracks.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        FILE,
        FILE + "\n\x1a",
        "\ufeff" + FILE,
        FILE.replace("\n", "\r\n"),
        FILE.replace("\n", "\r"),
        "\n" + FILE.replace("\n", "  \n\n"),
        FILE.replace(" ", "\t"),
        FILE.replace("\n66666", "66666"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tcjax, write, text):
    assert tcjax("tracks", write(text)).out == CSV


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1999022800 1  95 1300 1006 10", "a repeated time"),
        ("1999023006 1  95 1300 1006 10", "an impossible date"),
        ("1999022806 1  95 13O0 1006 -1", "values that cannot be read"),
        ("1999022806 1 950 1300 1006 10", "an impossible position"),
        ("1999022806 1  95 1300 1006 999", "wind_ms outside 0 to 125"),
    ],
)
def test_a_faulty_fix_is_dropped_and_named(tcjax, write, row, cause):
    printed = tcjax("tracks", write(f"{FILE}\n{row}"))
    assert printed.out == CSV
    assert f"tracks.txt: dropped 1 fix with {cause} (line 10, CMA-1999-02)" in printed.err


def test_a_damaged_header_stops_with_its_line(refusal, write):
    message = refusal("tracks", write(FILE.replace("66666 0000    1 0002 0000", "6666 0000")))
    assert "tracks.txt, line 6" in message


def test_a_storm_given_twice_counts_once_and_whole(tcjax, write):
    cut = write("\n".join(FILE.splitlines()[:3]), "a.txt")
    write(FILE, "b.txt")
    write("Downloaded in March.", "notes.txt")
    printed = tcjax("tracks", cut, cut.parent)
    assert printed.out == CSV
    assert "notes.txt" in printed.err


def test_two_storms_under_one_number_are_not_joined(refusal, write):
    other = "66666 0000 1 0001 0000 0 6 Later 20240101\n1999080100 1 200 1300 1004 13"
    assert "line 11" in refusal("tracks", write(f"{FILE}\n{other}"))


def test_a_name_stays_text_in_a_spreadsheet(tcjax, write):
    table = pd.read_csv(io.StringIO(tcjax("tracks", write(FILE.replace("Early", "=1+1"))).out))
    assert table["name"][0] == "'=1+1"


@given(cut=st.integers(0, len(FILE)), skipped=st.integers(0, 40), noise=st.text(max_size=8))
def test_garbled_text_gives_fixes_or_our_own_error(tmp_path_factory, cut, skipped, noise):
    path = tmp_path_factory.getbasetemp() / "garbled.txt"
    path.write_bytes((FILE[:cut] + noise + FILE[cut + skipped :]).encode())
    try:
        tracks = read_tracks(path)
    except TcjaxError:
        return
    assert np.isfinite(tracks["lat"]).all()
    assert not tracks.to_dataframe().duplicated(["storm_id", "time"]).any()


def test_reading_tracks_does_not_import_jax(write):
    script = "import sys, tcjax.cli; tcjax.cli.main(sys.argv[1:]); assert 'jax' not in sys.modules"
    command = [sys.executable, "-c", script, "tracks", write(FILE)]
    assert subprocess.run(command, check=True, capture_output=True, text=True).stdout == CSV


def test_the_whole_cma_archive(reference):
    fixes = read_tracks(reference / "tracks" / "cma").to_dataframe()
    assert fixes["storm_id"].nunique() == 2469
    assert len(fixes) == 71_705 - 1  # Krovanh 2020 repeats a time.
    assert fixes["wind_ms"].min() > 0


def test_jma_is_not_taken_for_cma(reference, refusal):
    file = next((reference / "tracks" / "jma").iterdir())
    assert "not a track file that tcjax reads" in refusal("tracks", file)
