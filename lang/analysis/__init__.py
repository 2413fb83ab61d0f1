"""Questions about IR that the front end, the passes and the back ends share: one answer to each."""
