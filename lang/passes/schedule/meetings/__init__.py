"""Parallel loops whose passes meet only for some arguments or data, and then need an order.

`analysis.hazards` and `analysis.crossings` find the references at stake. `overlaps` gives tests of
the arguments, and `inspector` has loops that test arrays of indices. `fallback` runs the passes in
order if needed.
"""
