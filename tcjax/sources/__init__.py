"""Outside formats to canonical xarray. Names and units are settled here, once."""
