"""Measure kscan on public code. Run `python -m benchmarks --help`; docs/benchmarks.md gives the method."""
