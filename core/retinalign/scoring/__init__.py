"""Measures of a joint distribution, the objective of a registration, and its surfaces."""
