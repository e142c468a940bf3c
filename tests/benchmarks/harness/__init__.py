"""How a benchmark is measured and reported."""
