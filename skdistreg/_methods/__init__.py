"""The kernel method."""
