"""Records launches and arithmetic as steps, with the values that their derivatives need."""
