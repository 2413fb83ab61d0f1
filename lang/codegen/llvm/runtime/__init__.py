"""What a compiled kernel needs round it: its memory layout, helpers and the thread scheduler."""
