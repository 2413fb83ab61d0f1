"""From IR to the text that a device's compiler reads."""
