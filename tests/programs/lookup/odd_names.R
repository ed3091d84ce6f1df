tools <- list(NULL, function(n) { s <- 0; for (i in 1:n) s <- s + i %% 7; s })
`%then%` <- function(a, b) { for (i in 1:40) sum(a); b }
`[.odd` <- function(x, i) { for (k in 1:3) gc(); i }
tools[[2]](2e6)
runif(5e5) %then% structure(1, class = "odd")[1]
