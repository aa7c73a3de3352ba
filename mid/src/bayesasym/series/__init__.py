"""Power series in n^(-1/2): their coefficients from data, and their algebra."""
