# ranger's turn in the race, as ranger.py starts it. Settings come as NAME=NUMBER. The data and the results are files of
# doubles in the working folder.
library(ranger)

pairs <- do.call(rbind, strsplit(commandArgs(trailingOnly = TRUE), "="))
given <- as.list(setNames(as.numeric(pairs[, 2]), pairs[, 1]))

read_doubles <- function(name) readBin(name, "double", file.size(name) / 8)
report <- function(name, values) writeBin(as.double(values), paste0(name, ".out"))

y <- read_doubles("y")
x <- matrix(read_doubles("x"), nrow = length(y))
x_test <- matrix(read_doubles("x_test"), ncol = ncol(x))
colnames(x) <- colnames(x_test) <- paste0("x", seq_len(ncol(x)))
if (given$classify) y <- factor(y)
# Where leaves are impure, scores compare only if the trees' shares are averaged, as the other libraries do.
is_soft <- given$classify && (given$max_depth > 0 || given$largest_unsplit > 1)

fit <- function(x, y) {
  ranger(
    x = x, y = y, num.trees = given$trees, mtry = given$mtry, max.depth = given$max_depth,
    min.node.size = given$largest_unsplit, probability = is_soft, oob.error = FALSE,
    num.threads = given$threads, seed = given$seed, verbose = FALSE
  )
}

predict_rows <- function(model, rows, ...) {
  predict(model, rows, num.threads = given$threads, seed = given$seed, verbose = FALSE, ...)$predictions
}

# R evaluates an argument when it is first used, which is here between the two readings of the clock.
seconds_of <- function(work) {
  start <- Sys.time()
  force(work)
  as.double(Sys.time() - start, units = "secs")
}

# Stops after `repeats` runs, or when one more would pass `budget` seconds. The call gets the number of its run.
repeat_call <- function(call, repeats, budget, runs = seconds_of(call(0))) {
  while (length(runs) < repeats && sum(runs) + tail(runs, 1) <= budget) runs <- c(runs, seconds_of(call(length(runs))))
  runs
}

has_peak <- file.exists("/proc/self/clear_refs")
peak_bytes <- function() {
  if (has_peak) 1024 * as.double(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) else NaN
}

few <- seq_len(given$warm_up_rows)
invisible(predict_rows(suppressWarnings(fit(x[few, , drop = FALSE], y[few])), x[few, , drop = FALSE]))

invisible(gc())
if (has_peak) cat("5", file = "/proc/self/clear_refs")
before <- peak_bytes()
first_fit <- seconds_of(model <- fit(x, y))
report("peak_bytes", peak_bytes() - before)

report("first_predict", seconds_of(output <- predict_rows(model, x_test)))
report("predict", repeat_call(function(run) predict_rows(model, x_test), given$repeats, given$budget))
rows <- lapply(seq_len(given$single_rows), function(row) x_test[row, , drop = FALSE])
predict_one <- function(run) predict_rows(model, rows[[run %% length(rows) + 1]])
report("one_row", repeat_call(predict_one, given$row_repeats, given$row_budget))

if (is_soft) {
  report("shares", output[, levels(y)])
  output <- colnames(output)[max.col(output, "first")]
} else if (given$classify) {
  votes <- predict_rows(model, x_test, predict.all = TRUE)
  report("shares", sapply(seq_len(nlevels(y)), function(class) rowMeans(votes == class)))
  output <- as.character(output)
}
report("labels", output)
report("model_bytes", length(serialize(model, NULL)))

rm(model)
report("fit", repeat_call(function(run) fit(x, y), given$repeats, given$budget, runs = first_fit))
