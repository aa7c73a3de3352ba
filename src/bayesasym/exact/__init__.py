"""The exact posterior of one parameter, by quadrature in log space."""
