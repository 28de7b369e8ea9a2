"""Marks, layers and OCT scans on the images of an aligned eye, and what they measure."""
