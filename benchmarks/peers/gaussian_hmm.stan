// A Gaussian hidden Markov model with the states summed out by hmm_marginal.
data {
  int T;
  int K;
  row_vector[T] y;
}
parameters {
  simplex[K] initial;
  array[K] simplex[K] moves;
  ordered[K] mu;
  vector<lower=0>[K] sigma;
}
model {
  matrix[K, K] transition;
  matrix[K, T] log_density;
  for (k in 1:K) {
    transition[k] = moves[k]';
    log_density[k] = -0.5 * square((y - mu[k]) / sigma[k]) - log(sigma[k]);
  }
  mu ~ normal(0, 5);
  sigma ~ normal(0, 2);
  target += hmm_marginal(log_density, transition, initial);
}
