"""The Qt widget of `array_display`. Nothing else in the package imports it."""
