"""Blind identification of the mixing matrix, the total count, and tracking over frames."""
