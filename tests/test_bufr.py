"""ECMWF's tracks in BUFR, and the other layouts that guidance comes in."""

import eccodes
import numpy as np
import pytest

from tcjax import TcjaxError, read_forecasts

NONE = eccodes.CODES_MISSING_DOUBLE


def message(identifier, name):
    """The single run and member 7, at 0 and 6 h. The member has lost the storm by then."""
    bufr = eccodes.codes_bufr_new_from_samples("BUFR4")
    for key, value in {
        "masterTablesVersionNumber": 35,
        "numberOfSubsets": 2,
        "compressedData": 1,
    }.items():
        eccodes.codes_set(bufr, key, value)
    eccodes.codes_set_array(bufr, "inputDelayedDescriptorReplicationFactor", [1])
    eccodes.codes_set_array(bufr, "unexpandedDescriptors", [316082])
    shared = {"stormIdentifier": identifier, "longStormName": name, "year": 2024, "month": 2}
    for key, value in (shared | {"day": 3, "hour": 12, "timePeriod": 6}).items():
        eccodes.codes_set(bufr, f"#1#{key}", value)
    for key, values in {
        "#1#ensembleMemberNumber": [52, 7],
        "#1#ensembleForecastType": [0, 4],
        "#1#latitude": [-9.0, -9.0],
        "#2#latitude": [-15.0, -15.5],
        "#2#longitude": [-179.0, -179.5],
        "#3#latitude": [-20.0, -20.0],
        "#4#latitude": [-16.0, NONE],
        "#4#longitude": [179.0, NONE],
        "#1#pressureReducedToMeanSeaLevel": [98000.0, 98500.0],
        "#2#windSpeedAt10M": [30.5, NONE],
    }.items():
        eccodes.codes_set_array(bufr, key, values)
    eccodes.codes_set(bufr, "pack", 1)
    return eccodes.codes_get_message(bufr)


def test_an_ensemble_gives_its_single_run_and_members_of_the_storms_that_exist(tmp_path):
    (path := tmp_path / "tf").write_bytes(message("70P", "70P") + message("05P", "  MINE"))
    rows = read_forecasts(path)
    assert rows[["model", "storm_id", "name"]].drop_duplicates().to_numpy().tolist() == [
        ["ECMF", "05P2024", "MINE"],
        ["ECMF member 7", "05P2024", "MINE"],
    ]
    assert rows["valid_time"].dt.strftime("%m-%dT%H").tolist() == [
        "02-03T12",
        "02-03T18",
        "02-03T12",
    ]
    np.testing.assert_array_equal(
        rows[["lat", "lon", "wind_ms", "pressure_hpa"]],
        [[-15, 181, np.nan, 980], [-16, 179, 30.5, np.nan], [-15.5, 180.5, np.nan, 985]],
    )


def test_a_cut_file_and_other_observations_are_refused(tmp_path):
    other = eccodes.codes_get_message(eccodes.codes_bufr_new_from_samples("BUFR4"))
    for content in message("05P", "MINE")[:-40], other:
        (path := tmp_path / "tf.bufr").write_bytes(content)
        with pytest.raises(TcjaxError, match="is damaged, or is not ECMWF's tropical cyclone"):
            read_forecasts(path)


def test_every_real_layout_of_guidance_reads(reference):
    found = {path.name: read_forecasts(path) for path in (reference / "guidance/formats").iterdir()}
    assert len(found) == 7
    assert set(found["20230907-enfo-tf.bufr"]["name"]) == {"JOVA", "LEE", "YUN-YEUNG"}
    # The same run is in a file of its own, and among its ensemble.
    single, ensemble = (found[f"tracks_22S_HEROLD_2020031912.{x}.bufr4"] for x in ("det", "eps"))
    places = ["lead_h", "lat", "lon", "pressure_hpa"]
    assert single[places].equals(ensemble.query("model == 'ECMF'")[places])
