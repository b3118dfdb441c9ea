# The Dirichlet-process logit model in NIMBLE, with the priors of Guglielmi et al.
# Arguments: a CSV (y, trials, provider, centred covariates), iterations, and a file for the draws.
suppressMessages({library(nimble); library(jsonlite)})
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1])
iterations <- as.integer(arguments[2])
providers <- max(rows$provider)
atoms <- min(providers, 100)
start <- qlogis(sum(rows$y) / sum(rows$trials))

# dCRP needs one data node for each provider. A spare last row keeps every node a vector.
rows <- rbind(rows, rows[!duplicated(rows$provider), ])
rows <- rows[order(rows$provider), ]
x <- as.matrix(rows[, -(1:3)])
last <- cumsum(tabulate(rows$provider))
first <- c(1, head(last, -1) + 1)
dpatients <- nimbleFunction(run = function(x = double(1), trials = double(1), effect = double(0),
                                           eta = double(1), log = integer(0, default = 0)) {
  returnType(double(0))
  total <- 0
  for (i in 1:(length(x) - 1)) {
    total <- total + x[i] * (effect + eta[i]) - trials[i] * log(1 + exp(effect + eta[i]))
  }
  if (log) return(total) else return(exp(total))
})

code <- nimbleCode({
  eta[1:N] <- (x[1:N, 1:P] %*% coef[1:P])[, 1]
  for (j in 1:J) {
    effect[j] <- atom[label[j]]
    y[first[j]:last[j]] ~ dpatients(trials[first[j]:last[j]], effect[j], eta[first[j]:last[j]])
  }
  label[1:J] ~ dCRP(alpha, size = J)
  for (k in 1:M) atom[k] ~ dnorm(intercept, sd = sigma)
  for (p in 1:P) coef[p] ~ dnorm(0, sd = 10)
  intercept ~ dnorm(0, sd = 10)
  sigma ~ dunif(0, 10)
  alpha ~ dunif(0, 30)
})
set.seed(1)
model <- nimbleModel(
  code,
  constants = list(N = nrow(x), P = ncol(x), J = providers, M = atoms, first = first, last = last),
  data = list(y = rows$y, trials = rows$trials, x = x),
  inits = list(label = sample(5, providers, TRUE), atom = rnorm(atoms, start, 0.3),
               coef = rep(0, ncol(x)), intercept = start, sigma = 0.5, alpha = 2),
  calculate = FALSE
)
monitors <- c("effect", "coef", "intercept", "sigma", "alpha")
mcmc <- buildMCMC(configureMCMC(model, monitors = monitors, print = FALSE))
compiled <- compileNimble(model, mcmc)
set_up <- proc.time()[["elapsed"]]

used <- system.time(
  draws <- runMCMC(compiled$mcmc, iterations, iterations %/% 10, progressBar = FALSE)
)
effects <- draws[, startsWith(colnames(draws), "effect")]
draws <- cbind(draws, apply(effects, 1, function(values) length(unique(values))))
writeBin(as.vector(draws), arguments[3])
cat("\n", toJSON(list(set_up = set_up, sampling = used[["user.self"]] + used[["sys.self"]],
                      quantities = ncol(draws)), auto_unbox = TRUE), "\n", sep = "")
