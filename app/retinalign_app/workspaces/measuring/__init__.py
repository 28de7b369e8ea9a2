"""Marks, layers and OCT on a view. Review and Register each have one `MeasuringKit`."""
