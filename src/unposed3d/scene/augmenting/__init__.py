"""Filling a KITTI data set with cars on its free road."""
