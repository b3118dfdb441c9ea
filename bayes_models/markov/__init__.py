"""Hidden Markov models, on the families that mixtures use."""
