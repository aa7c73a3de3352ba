"""Integrals, tails and maxima in one dimension, and the base class of every law on the line."""
