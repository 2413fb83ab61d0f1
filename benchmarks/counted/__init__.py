"""The jobs of the `counts` section, and the peers' code for them."""
