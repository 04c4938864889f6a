"""Stored weights and inputs to forecasts."""
