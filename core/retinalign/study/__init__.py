"""Many pairs, many settings: running them, and summing them up."""
