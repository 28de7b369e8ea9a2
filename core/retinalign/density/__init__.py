"""Estimates of the joint distribution of two aligned images."""
