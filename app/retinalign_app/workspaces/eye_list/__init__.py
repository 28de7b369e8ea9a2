"""The list of eyes, which serves every workspace."""
