"""Thread coarsening: on a GPU, one thread runs several passes of a light parallel loop.

It loads all their elements first and stores them last, up to 16 bytes at a time. `streams` finds
the accesses that allow this, `variants` chooses what suits a launch's arguments, and `outline`
writes the program.
"""
