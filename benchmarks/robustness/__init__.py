"""Whether the estimators stay right on awkward tables and under harmless changes."""
