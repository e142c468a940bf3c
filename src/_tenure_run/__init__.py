"""The supervisor of `tenure run`. It imports neither tenure nor NumPy, so it starts quickly."""
