"""What the benchmarks share: data, methods, peers, clocks and result files."""
