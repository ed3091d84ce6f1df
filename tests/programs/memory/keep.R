# Makes large vectors in three functions. With an argument, Rprofmem writes to that file.
widen <- function(count) rep_len(1.5, count)
square <- function(values) values * values
shuffle <- function(values) values[length(values):1]

log <- commandArgs(trailingOnly = TRUE)
invisible(compiler::enableJIT(0))
if (length(log)) Rprofmem(log, threshold = 1e6)
for (round in 1:3) {
  wide <- widen(2e6)
  kept <- list(square(wide), square(wide), shuffle(wide))
}
if (length(log)) Rprofmem(NULL)
