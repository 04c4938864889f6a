"""Forecasts and truth to scores and plots."""
