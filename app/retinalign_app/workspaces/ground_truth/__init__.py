"""Ground truth by hand, by landmarks or by dragging."""
