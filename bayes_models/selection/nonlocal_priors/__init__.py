"""Non-local priors: densities that vanish at zero, and variable selection with them."""
