"""The compiled half of the latent Gaussian family."""
