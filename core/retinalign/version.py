"""What a stored result says about the code that made it."""

__version__ = "2.0.0"

# Raise this when the same images and settings would give another result, so that studies redo their stored rows.
ALGORITHM_VERSION = 8
