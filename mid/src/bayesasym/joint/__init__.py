"""Integrate a posterior of two parameters numerically."""
