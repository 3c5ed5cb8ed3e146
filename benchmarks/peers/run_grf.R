# grf's turn, as __init__.py starts it: Rscript run_grf.R METHOD FOLDER...
library(grf)

read_doubles <- function(name) readBin(name, "double", file.size(name) / 8)
report <- function(name, values) writeBin(as.double(values), paste0(name, ".out"))

# R evaluates an argument when it is first used, which is here between the two readings of the clock.
seconds_of <- function(work) {
  start <- Sys.time()
  force(work)
  as.double(Sys.time() - start, units = "secs")
}

grf_survival <- function(x, y, given) {
  for (flag in intersect(names(given), c("honesty", "fast.logrank"))) given[[flag]] <- as.logical(given[[flag]])
  arguments <- c(list(x, y, read_doubles("event"), compute.oob.predictions = FALSE, num.threads = 1), given)
  seconds <- seconds_of(model <- do.call(survival_forest, arguments))
  report("bytes", length(serialize(model, NULL)))
  if (file.exists("x_test")) {
    x_test <- matrix(read_doubles("x_test"), ncol = ncol(x))
    report("survival", t(predict(model, x_test, failure.times = read_doubles("times"), num.threads = 1)$predictions))
    by_hazard <- predict(model, x_test, prediction.type = "Nelson-Aalen", num.threads = 1)$predictions
    report("risk", -rowSums(log(by_hazard)))
  }
  seconds
}

grf_causal <- function(x, y, given) {
  arguments <- c(list(x, y, read_doubles("treatment"), num.threads = 1), given)
  seconds <- seconds_of(model <- do.call(causal_forest, arguments))
  report("oob_effect", predict(model)$predictions)
  report("average", suppressWarnings(average_treatment_effect(model)))
  if (file.exists("x_test")) {
    x_test <- matrix(read_doubles("x_test"), ncol = ncol(x))
    found <- predict(model, x_test, estimate.variance = TRUE, num.threads = 1)
    report("effect", found$predictions)
    report("variance", found$variance.estimates)
  }
  seconds
}

words <- commandArgs(trailingOnly = TRUE)
for (folder in words[-1]) {
  setwd(folder)
  pairs <- do.call(rbind, strsplit(readLines("settings"), "="))
  y <- read_doubles("y")
  x <- matrix(read_doubles("x"), nrow = length(y))
  report("seconds", get(words[1])(x, y, as.list(setNames(as.numeric(pairs[, 2]), pairs[, 1]))))
}
