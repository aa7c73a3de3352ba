"""The normal approximation at the mode, its corrections and its diagnosis."""
