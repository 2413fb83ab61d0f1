"""What a device provides, and the choice of the current one. Nothing here knows a back end."""
