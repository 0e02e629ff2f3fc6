"""Benchmarks. Each figure is a ratio of times from one run; see docs/performance.md."""
