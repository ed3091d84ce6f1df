# Makes short-lived vectors in a loop, or if FIXED is set only sums one.
churn <- function() {
  for (i in 1:50) numeric(200000) # gc
}
numbers <- runif(500000)
work <- if (nzchar(Sys.getenv("FIXED"))) function() sum(numbers) else churn
until <- proc.time()[[1]] + 0.5
while (proc.time()[[1]] < until) work()
