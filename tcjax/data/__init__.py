"""Tracks and fields to samples."""
