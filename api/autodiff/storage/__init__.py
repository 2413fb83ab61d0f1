"""Where recorded arrays lie, and the memory that a tape holds for them."""
