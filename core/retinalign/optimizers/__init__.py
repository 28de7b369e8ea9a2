"""Ways to find the lowest cost. Each starts at the origin of a space in which one unit is about one pixel."""
