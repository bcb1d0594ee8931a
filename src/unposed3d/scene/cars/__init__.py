"""Where each car is in each frame."""
