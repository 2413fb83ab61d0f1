"""Questions about IR that several passes and back ends ask."""
