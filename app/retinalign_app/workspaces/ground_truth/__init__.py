"""Annotate: ground truth by hand, by landmarks or by dragging."""
