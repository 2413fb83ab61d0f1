"""Directions, interpolation, quaternions and rigid transforms."""
