"""The benchmarks of tenure-release."""
