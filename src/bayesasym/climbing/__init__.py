"""Find and check the mode of a log density that is known only as a Python function."""
