"""One package for each kind of device."""
