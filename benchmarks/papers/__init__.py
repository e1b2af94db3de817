"""The two papers' experiments, in their own settings."""
