"""Counting improper sources, and channel health."""
