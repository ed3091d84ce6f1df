# Spends equal time in stacks of each shape. With ORACLE set, Rprof writes its stacks there.
rounds <- as.numeric(Sys.getenv("ROUNDS"))
burn <- function(...) { total <- 0; for (i in seq_len(rounds)) total <- total + i; total }
tools <- list(by_name = function() burn(), function() burn())
lazy <- function(value) {
  value
}
describe <- function(x) UseMethod("describe")
describe.grid <- function(x) burn()
work <- function() {
  tools$by_name()
  tools[[2]]()
  tools[["by_name"]]()
  (function() burn())()
  lazy(burn())
  describe(structure(1, class = "grid"))
  base::vapply(1, burn, 1)
}
for (name in c("burn", "lazy", "work")) assign(name, compiler::cmpfun(get(name)))
invisible(compiler::enableJIT(0))
if (nzchar(Sys.getenv("ORACLE"))) Rprof(Sys.getenv("ORACLE"), 0.01, line.profiling = TRUE)
work()
if (nzchar(Sys.getenv("ORACLE"))) Rprof(NULL)
