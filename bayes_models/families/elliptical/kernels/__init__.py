"""The compiled half of the Gaussian and Student t families. All of it is in standard units."""
