"""The jobs of the `counts` section."""
