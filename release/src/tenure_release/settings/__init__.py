"""All that the pipeline knows of a project, read from its TOML files into frozen dataclasses."""
