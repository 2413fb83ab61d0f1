"""From a call's arguments to work on a device."""
