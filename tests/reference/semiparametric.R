# Writes semiparametric.json: R's answers on real data. Run from this folder:
# Rscript semiparametric.R
suppressMessages({library(splines); library(mgcv); library(MASS); library(rms); library(jsonlite)})
nox <- head(read.csv("../../nprtools/datasets/nox.csv"), 600)
nox$y <- log(nox$NOx); nox$traffic <- log(nox$emission)
# Melanoma survival, from the package boot (licence: unlimited).
melanoma <- boot::melanoma
melanoma$died <- as.numeric(melanoma$status == 1)
out <- list(melanoma = melanoma)

# The penalty is left unscaled, so that mgcv's sp is our lam.
control <- gam.control(scalePenalty = FALSE, epsilon = 1e-10, newton = list(conv.tol = 1e-9))
report <- function(formula, data, ..., columns = 2:3) {
  model <- gam(formula, data = data, method = "REML", control = control, ...)
  scale <- if (model$family$family == "Gamma") model$sig2 else 1
  list(sp = unname(model$sp), df = sum(model$edf), coef = unname(coef(model)[columns]),
       bayes = sqrt(diag(model$Vp)[columns] / scale), classical = sqrt(diag(model$Ve)[columns] / scale),
       deviance = deviance(model), fitted = unname(fitted(model)))
}
hours <- list(hour = 1:24)
out$penalized <- report(y ~ traffic + wind + s(hour, bs = "cr", k = 24), nox, knots = hours)
out$gamma <- report(NOx ~ traffic + wind + s(hour, bs = "cr", k = 24), nox, knots = hours,
                    family = Gamma("log"))
out$gaussian <- report(NOx ~ traffic + wind + s(hour, bs = "cr", k = 24), nox, knots = hours,
                       family = gaussian("log"))
even <- function(x) min(x) + diff(range(x)) * (-3:12) / 9
out$additive <- report(y ~ traffic + s(hour, bs = "ps", k = 12) + s(wind, bs = "ps", k = 12), nox,
                       knots = list(hour = even(nox$hour), wind = even(nox$wind)), columns = 2)
out$thin_plate <- report(y ~ s(hour, wind, k = nrow(unique(nox[1:60, c("hour", "wind")]))),
                         nox[1:60, ], columns = 1)
sizes <- list(thickness = sort(unique(melanoma$thickness)))
k <- length(sizes$thickness)
out$binomial <- report(died ~ sex + ulcer + s(thickness, bs = "cr", k = k), melanoma, knots = sizes,
                       family = binomial)
out$poisson <- report(died ~ sex + ulcer + s(thickness, bs = "cr", k = k) + offset(log(time)),
                      melanoma, knots = sizes, family = poisson)

for (psi in c("huber", "bisquare")) {
  model <- rlm(y ~ traffic + wind + bs(hour, knots = c(6, 12, 18)), nox,
               psi = paste0("psi.", psi), maxit = 500, acc = 1e-10)
  out[[psi]] <- list(coef = unname(coef(model)[2:3]), scale = model$s,
                     se = unname(summary(model)$coefficients[2:3, 2]))
}

model <- bj(Surv(time, died) ~ sex + ulcer + poly(thickness, 2), melanoma,
            control = list(iter.max = 300, eps = 1e-6))
out$bj <- unname(coef(model)[2:3])

out$versions <- c(R.version.string, sapply(
  c("mgcv", "MASS", "rms"), function(p) paste(p, packageVersion(p))))
write_json(out, "semiparametric.json", digits = 11, auto_unbox = TRUE, dataframe = "columns")
