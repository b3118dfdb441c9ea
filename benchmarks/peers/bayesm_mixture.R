# bayesm's Gibbs sampler for a normal mixture. Arguments: rows.csv components iterations out
suppressMessages({library(bayesm); library(jsonlite)})
arguments <- commandArgs(trailingOnly = TRUE)
y <- as.matrix(read.csv(arguments[1]))
components <- as.integer(arguments[2])
iterations <- as.integer(arguments[3])
set.seed(1)
time <- system.time(invisible(capture.output(
  fit <- rnmixGibbs(list(y = y), list(ncomp = components), list(R = iterations, nprint = 0))
)))

# For each draw and component: the weight, the mean and the covariance matrix.
draws <- sapply(seq_len(iterations), function(r) {
  sapply(seq_len(components), function(k) {
    part <- fit$nmix$compdraw[[r]][[k]]
    c(fit$nmix$probdraw[r, k], part$mu, solve(tcrossprod(part$rooti)))
  })
})
writeBin(as.vector(draws), arguments[4])
cat(toJSON(list(sampling = time[["user.self"]] + time[["sys.self"]]), auto_unbox = TRUE), "\n")
