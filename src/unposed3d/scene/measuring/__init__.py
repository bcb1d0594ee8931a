"""What is worked out from a frame: its ground, depth, daylight and camera."""
