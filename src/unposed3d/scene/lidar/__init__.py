"""Lidar returns from inserted cars."""
