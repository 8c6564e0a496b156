"""Benchmarks. Every figure is set beside a baseline from the same run."""
