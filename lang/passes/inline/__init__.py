"""The inliner."""
