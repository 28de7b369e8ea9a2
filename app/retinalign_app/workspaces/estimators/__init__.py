"""Compare: estimators side by side on the open pair."""
