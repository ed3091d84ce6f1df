# Simulates random walks, and collects a row of results for each.
walk <- function(id) {
  path <- cumsum(rnorm(200))
  list(id = id, end = path[200], highest = max(path))
}

simulate <- function(count) {
  results <- data.frame()
  for (id in seq_len(count)) {
    row <- walk(id)
    results <- rbind(results, row)
  }
  results
}

set.seed(1)
cat("mean of the highest points:", mean(simulate(4000)$highest), "\n")
