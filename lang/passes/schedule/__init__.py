"""Turns a program with parallel loops, or a result, into launches of explicit-grid programs."""
