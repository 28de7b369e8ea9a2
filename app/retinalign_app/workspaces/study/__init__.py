"""Study: many pairs under many settings."""
