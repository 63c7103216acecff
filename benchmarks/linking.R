# Rscript linking.R LOADINGS.csv INTERCEPTS.csv: prints the seconds and the minimum of one alignment.
suppressMessages(library(sirt))
tables <- lapply(commandArgs(trailingOnly = TRUE), function(path) as.matrix(read.csv(path, row.names = 1)))
seconds <- system.time(result <- invariance.alignment(tables[[1]], tables[[2]], meth = 3))[["elapsed"]]
cat(sprintf("%s %.3f %.12f\n", packageVersion("sirt"), seconds, result$res_optim$value))
