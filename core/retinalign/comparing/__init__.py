"""Estimators side by side on one pair, and the papers' figures and experiments."""
