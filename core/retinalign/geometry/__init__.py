"""Transforms, fits to points, warping and error measures."""
