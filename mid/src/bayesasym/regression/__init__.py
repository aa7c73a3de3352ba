"""The parts of a logistic regression: its data, Newton steps and checks for a mode."""
