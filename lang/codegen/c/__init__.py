"""The C back ends: one printer, and a folder for each dialect with its own `emit`."""
