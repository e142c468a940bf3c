"""Native code beyond the core, loaded on first use."""
