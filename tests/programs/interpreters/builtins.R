# Builtins that share one C function, the collector, and forked workers.
x <- runif(1e6)
summarise <- compiler::cmpfun(function() for (i in 1:100) c(sum(x), max(x)))
collect <- function() for (i in 1:15) gc()
worker <- function(...) summarise()
collect()
invisible(parallel::mclapply(1:2, worker, mc.cores = 2))
for (i in 1:3e6) i + 1
