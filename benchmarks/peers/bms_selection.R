# Time BMS on a table whose first column is the outcome, with g = n and a beta-binomial prior.
# Usage: bms_selection.R TABLE enumerate | bms_selection.R TABLE search ITERATIONS RUNS
suppressMessages({ library(BMS); library(jsonlite) })
arguments <- commandArgs(TRUE)
table <- as.matrix(read.csv(arguments[1]))
terms <- ncol(table) - 1
fit <- function(...) {
  bms(table, g = "UIP", mprior = "random", mprior.size = terms / 2, user.int = FALSE, ...)
}
cpu <- function(work) sum(system.time(work)[1:2])

if (arguments[2] == "enumerate") {
  seconds <- cpu(result <- fit(mcmc = "enumerate", nmodel = 100))
  answer <- list(seconds = seconds)
} else {
  # BMS keeps no trace, so the spread of independent runs measures its effective sample size.
  runs <- as.integer(arguments[4])
  iterations <- as.integer(arguments[3])
  estimates <- matrix(0, runs, terms)
  seconds <- cpu(for (run in seq_len(runs)) {
    result <- fit(mcmc = "bd", burn = iterations / 10, iter = iterations, nmodel = 0, start.value = 0)
    estimates[run, ] <- coef(result, order.by.pip = FALSE)[, "PIP"]
  })
  answer <- list(seconds = seconds, runs = estimates)
}
answer$inclusion <- unname(coef(result, order.by.pip = FALSE)[, "PIP"])
cat("\n", toJSON(answer, digits = NA, auto_unbox = TRUE), "\n", sep = "")
