"""Source signals from frames and their mixing matrix."""
