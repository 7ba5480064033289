"""Antenna positions, calibration and bearings."""
