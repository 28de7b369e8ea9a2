"""Estimators side by side on the open pair."""
