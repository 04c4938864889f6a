import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tcjax import TcjaxError, open_fields
from tcjax.config import Extent
from tcjax.data.patches import Status, cut_patches
from tests.samples import analytic, canonical, era5

TIMES = pd.date_range("2016-09-01", periods=4, freq="6h")


def old_cds(fields):
    """As before late 2024: other names, and 16-bit values with a scale of the file's own."""
    old = fields.reset_coords(drop=True).rename(valid_time="time", pressure_level="level")
    for field in old.data_vars.values():
        low, high = float(field.min()), float(field.max())
        packing = {"scale_factor": (high - low) / 65000, "add_offset": (high + low) / 2}
        field.encoding = packing | {"dtype": "int16", "_FillValue": -32767}
    return old


def with_expver(fields):
    final = xr.DataArray(np.arange(4) < 3, dims="valid_time")
    fields = fields.reset_coords(drop=True)
    halves = xr.concat([fields.where(final), fields.where(~final)], pd.Index([1, 5], name="expver"))
    return [old_cds(halves.transpose("valid_time", "expver", ...))]


def in_metres(fields):
    return [fields.drop_vars("z").assign(gh=(fields["z"] / 9.80665).assign_attrs(units="gpm"))]


LAYOUTS = {
    "new": lambda f: [f],
    "old, packed by file": lambda f: [old_cds(f.isel(valid_time=[i])) for i in (3, 1, 0, 2)],
    "old, with expver": with_expver,
    "a file a variable": lambda f: [f[[name]] for name in f],
    "a file a level": lambda f: [f.isel(pressure_level=i) for i in range(4)],
    "a file a time": lambda f: [f.isel(valid_time=i) for i in range(4)],
    "overlapping": lambda f: [f.isel(valid_time=[0, 1, 2]), f.isel(valid_time=[2, 3])],
    "transposed": lambda f: [f.sortby("latitude").transpose(..., "longitude", "latitude")],
    "height in metres": in_metres,
}


def written(folder, files):
    for i, file in enumerate(files):
        file.to_netcdf(folder / f"{i}.nc")
    return open_fields(folder)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_fields(tmp_path, layout):
    fields, expected = written(tmp_path, LAYOUTS[layout](era5(TIMES))), canonical(era5(TIMES))
    xr.testing.assert_allclose(fields["z"], expected["z"], atol=1, rtol=0)  # 16 bits resolve 1.6.
    xr.testing.assert_allclose(fields[["u", "v"]], expected[["u", "v"]], atol=1e-3)
    point = {"time": 2, "level": [3, 0], "lat": 5, "lon": slice(2, 9, 3)}
    xr.testing.assert_allclose(open_fields(tmp_path)["u"][point], expected["u"][point], atol=0.03)


def test_the_longitude_origin_may_change_between_files(tmp_path):
    east, west = np.arange(0.0, 360, 5), np.arange(-180.0, 180, 5)
    fields = written(tmp_path, [era5(TIMES[:2], lon=east), era5(TIMES[2:], lon=west)])
    xr.testing.assert_allclose(fields, canonical(era5(TIMES, lon=east)), atol=0.03)


def test_each_variable_keeps_its_own_grid(tmp_path):
    fine = era5(TIMES, lon=np.arange(120, 130, 0.25))
    fields = written(tmp_path, [era5(TIMES)[["z"]], fine[["u"]]])
    np.testing.assert_array_equal(fields["u"], canonical(fine)["u"])
    assert fields["z"].sizes["lon"] == 46


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda f: [f.assign(z=f["z"].assign_attrs(units="furlongs"))], "has units 'furlongs'"),
        (lambda f: [f.assign(z=f["z"].copy(data=f["z"].data / 9.8))], "impossible in m..2"),
        (lambda f: [f.assign(u=f["u"].where(f["u"] > 0, 9999))], "impossible in m s"),
        (lambda f: [f.drop_vars("number").expand_dims(number=3)], "extra axis, number"),
        (lambda f: [f, f.isel(latitude=slice(5))], "another grid"),
        (lambda f: [f.drop_isel(latitude=[7, 8])], "not evenly spaced"),
        (lambda f: [f.isel(pressure_level=0, drop=True)], "found no fields"),
    ],
)
def test_ambiguous_files_are_refused(tmp_path, spoil, cause):
    with pytest.raises(TcjaxError, match=cause):
        written(tmp_path, spoil(era5(TIMES))).load()


@pytest.mark.parametrize("file_format", ["NETCDF4", "NETCDF3_64BIT"])
def test_a_download_that_was_cut_short_is_refused(tmp_path, file_format):
    path = tmp_path / "cut.nc"
    old_cds(era5(TIMES)).to_netcdf(path, format=file_format, unlimited_dims=[])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    with pytest.raises(TcjaxError, match=r"cut\.nc is damaged"):
        open_fields(path).load()


@pytest.mark.parametrize("name", ["cds-old-packed.nc", "cds-new-era5t.nc"])
def test_real_cds_files_equal_their_raw_values(reference, name):
    path = reference / "fields" / "layouts" / name
    raw = xr.load_dataset(path)["u"][1, -2, 3, 4]
    time, level, lat, lon = (raw[dim].to_numpy() for dim in xr.open_dataset(path)["u"].dims)
    ours = open_fields(path)["u"].sel(time=time, level=level, lat=lat, lon=lon % 360)
    assert float(ours) == pytest.approx(float(raw), rel=1e-6)


def patch_at(field, lat, lon, radius=3):
    fixes = pd.DataFrame({"time": [TIMES[1]], "lat": [lat], "lon": [lon]})
    (patches,) = cut_patches(field, fixes, Extent(radius_deg=radius))
    return patches.values[0], patches.status[0, 0].tolist()


@pytest.mark.parametrize(
    ("grid_lon", "lat", "lon"),
    [
        (np.arange(0, 360, 1.0), 12.3, 359.4),
        (np.arange(-180, 180, 1.0), -14.6, 179.7),
        (np.r_[170:180:0.25, -180:-170:0.25], 20.0, 181.1),
        (np.arange(-10, 10, 0.5), -0.2, 0.6),
    ],
)
def test_patches_are_centred_on_the_exact_fix_anywhere(tmp_path, grid_lon, lat, lon):
    fields = written(tmp_path, [era5(TIMES, lat=np.arange(30.0, -31, -1), lon=grid_lon)])
    values, status = patch_at(fields["v"], lat, lon)
    offsets = np.arange(-3, 4)
    expected = analytic("v", TIMES[1].to_numpy(), 500, lat + offsets[:, None], lon + offsets)
    np.testing.assert_allclose(values[1], expected, atol=0.01)
    assert status == [Status.WHOLE] * 4


def test_a_patch_says_from_which_ring_it_is_incomplete():
    field = canonical(era5(TIMES))["z"]
    assert patch_at(field, 40.0, 140.0)[1] == [Status.WHOLE] * 3 + [Status.OFF_GRID]
    assert patch_at(field, 20.0, 116.5)[1] == [Status.WHOLE] * 2 + [Status.OFF_GRID] * 2
    field.loc[{"lat": 20, "lon": 143}] = np.nan
    assert patch_at(field, 20.0, 140.0)[1] == [Status.WHOLE] * 3 + [Status.GAPS]
    assert patch_at(field, 20.0, 140.1)[1] == [Status.WHOLE] * 2 + [Status.GAPS] * 2
    assert patch_at(field * np.nan, 20.0, 140.0)[1] == [Status.NO_FRAME] * 4


def test_linked_folders_are_searched(tmp_path):
    for name in "disk", "era5":
        (tmp_path / name).mkdir()
    era5(TIMES).to_netcdf(tmp_path / "disk" / "a.nc")
    (tmp_path / "era5" / "2016").symlink_to(tmp_path / "disk")
    assert open_fields(tmp_path / "era5").sizes["time"] == 4
