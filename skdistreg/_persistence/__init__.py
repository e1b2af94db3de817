"""Stored models: files of arrays and JSON, and backbones as plain values."""
