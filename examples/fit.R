# Fits a linear model to made-up data.
fit <- function(x, y) qr.solve(x, y)

set.seed(1)
x <- matrix(rnorm(1500 * 700), ncol = 700)
print(fit(x, rowSums(x))[1:3])
