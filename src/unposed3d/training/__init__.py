"""Preparing data, and learning every part of a model from posed and unposed cars."""
