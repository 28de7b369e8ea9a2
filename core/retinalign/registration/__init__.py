"""The pipeline: search, verification, maximising the measure, and the verdict."""
