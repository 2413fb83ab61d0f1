"""Carries derivatives through the recorded steps, forwards or in reverse."""
