"""Fit Gaussian processes, and learn a forecast from their leave-one-out errors."""
