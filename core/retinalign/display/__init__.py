"""Pixels and figures for people to look at, as plain arrays and files."""
