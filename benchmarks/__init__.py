"""Timings beside other software, and the studies behind defaults. See docs/benchmarks.md."""
