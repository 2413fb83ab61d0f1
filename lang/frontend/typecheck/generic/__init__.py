"""Generic functions, methods and generators, which the checker inlines at each use."""
