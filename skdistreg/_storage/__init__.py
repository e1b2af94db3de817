"""Stored models: the container, and a converter for each old format."""
