"""Tile loops: their own statements, their derivatives, and their lowering for each device."""
