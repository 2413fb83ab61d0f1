"""Importing this fills the evaluator's tables with all of its forms and functions."""
