"""Launches as data, which can be batched, differentiated any number of times, and then run."""
