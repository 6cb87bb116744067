# Writes smoothers.json: R's answers on real data. Run from this folder: Rscript smoothers.R
suppressMessages({
  library(splines); library(mgcv); library(locfit); library(KernSmooth); library(nlme)
  library(jsonlite)
})
motor <- read.csv("../../nprtools/datasets/motor.csv")
x <- motor$times; y <- motor$accel; w <- 1 / motor$v
at <- c(2.4, 10, 20.5, 33, 57.6); beyond <- c(-5, at, 70)
out <- list(at = at, beyond = beyond)

least_squares <- function(formula) {
  model <- lm(formula, weights = w)
  band <- suppressWarnings(predict(model, data.frame(x = beyond), interval = "confidence"))
  list(leverage = unname(hatvalues(model)), band = unname(band))
}
knots <- c(14, 20, 27, 33, 42)
out$bs <- least_squares(y ~ bs(x, knots = knots))
out$ns <- least_squares(y ~ ns(x, knots = knots))
out$poly <- least_squares(y ~ poly(x, 7))
out$fourier <- least_squares(y ~ cos(outer(x, 1:3) * pi / 30) + sin(outer(x, 1:3) * pi / 30))

# mgcv, with the penalty left unscaled so that its sp is our lam.
control <- gam.control(scalePenalty = FALSE, epsilon = 1e-12, newton = list(conv.tol = 1e-10))
penalized <- function(formula, knots, method, points) {
  model <- gam(formula, knots = list(x = knots), weights = w, method = method, control = control)
  list(sp = unname(model$sp), df = sum(model$edf), fitted = unname(fitted(model)),
       predict = as.vector(predict(model, data.frame(x = points))),
       se = as.vector(predict(model, se.fit = TRUE)$se.fit) / sqrt(model$sig2))
}
sites <- sort(unique(x))
out$spline_reml <- penalized(y ~ s(x, bs = "cr", k = length(sites)), sites, "REML", beyond)
out$spline_gcv <- penalized(y ~ s(x, bs = "cr", k = length(sites)), sites, "GCV.Cp", beyond)
even <- min(x) + diff(range(x)) * (-3:20) / 17
out$pspline <- penalized(y ~ s(x, bs = "ps", k = 20), even, "REML", at)
out$periodic <- penalized(y ~ s(x, bs = "cp", k = 20), min(x) + 3 * (0:20), "REML", at)

for (degree in 1:2) {
  model <- loess(y ~ x, weights = w, span = 0.3, degree = degree, surface = "direct")
  out[[paste0("loess", degree)]] <- list(
    df = model$trace.hat, predict = unname(predict(model, data.frame(x = beyond))))
}
out$lowess <- lowess(x, y, f = 0.25, iter = 3, delta = 0)$y

for (kernel in c("epan", "bisq", "tcub", "rect")) {
  local <- function(...) predict(locfit(
    y ~ lp(x, nn = 0, h = 6.05, deg = 2), weights = w, kern = kernel, ev = at, ...))
  out[[kernel]] <- list(value = local(), slope = local(deriv = 1))
}
fine <- locpoly(x, y, bandwidth = 2, gridsize = 100001, truncate = FALSE)
out$locpoly <- approx(fine$x, fine$y, at, rule = 2)$y
# By default dpill drops the last point from its bins but not from its sum of squares.
out$dpill <- list(motor = dpill(x, y, truncate = FALSE))

nox <- head(read.csv("../../nprtools/datasets/nox.csv"), 120)
hour <- seq_len(120); level <- log(nox$NOx)
out$dpill$nox <- dpill(hour, level, truncate = FALSE)
model <- gamm(level ~ s(hour, bs = "ps", k = 20), correlation = corAR1(), method = "REML",
              knots = list(hour = 1 + 119 * (-3:20) / 17))
out$ar1 <- list(rho = unname(coef(model$lme$modelStruct$corStruct, unconstrained = FALSE)),
                fitted = as.vector(predict(model$gam)))

out$versions <- c(R.version.string, sapply(
  c("mgcv", "locfit", "KernSmooth", "nlme"), function(p) paste(p, packageVersion(p))))
write_json(out, "smoothers.json", digits = NA, auto_unbox = TRUE)
