"""Sums and integrals over every possible sample, under the marginal law."""
