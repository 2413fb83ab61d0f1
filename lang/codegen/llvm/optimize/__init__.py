"""Passes from IR to IR that prepare inlined code for vectors, and the strategy that picks them."""
