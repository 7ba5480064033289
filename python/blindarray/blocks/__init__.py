"""The GNU Radio blocks. They move data; the mathematics is elsewhere."""
