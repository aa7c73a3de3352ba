"""Risks averaged over the prior, and the expansion of the Bayes risk."""
