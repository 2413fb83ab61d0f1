"""Small vectors and matrices, and the functions of NumPy, as scalar code."""
