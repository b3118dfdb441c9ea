"""Linear regression under objective Bayes factors, which are exact for each model."""
