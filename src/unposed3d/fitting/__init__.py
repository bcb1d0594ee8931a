"""Fitting the shared surface to masked views, and painting it from them."""
