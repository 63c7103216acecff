/*
 * Normal likelihoods of one group's continuous items, with the factors integrated out.
 *
 * The people who share a pattern of missing answers are replaced by a few rows with the same cross
 * products. `y` has their answers (zero if missing), `given` marks what they answered, `design` has the
 * constant and the predictors, and `people` has their number, in the first of their rows.
 *
 * The factors are `root` times standard normal ones. `loading` is on those, and `regression` gives their
 * means from `design`.
 */

/**
 * With independent residuals, Woodbury's identity leaves one system the size of the factors for each row.
 * They are solved for all rows at once. `totals` has each item's count, sum and sum of squares as columns.
 */
real independent_residuals_log_likelihood(matrix loading, vector intercept, vector residual_sd,
                                          matrix regression, data matrix y, data matrix given,
                                          data matrix design, data vector people, data matrix totals) {
  int n_factors = cols(loading);
  vector[rows(loading)] precision = inv_square(residual_sd);
  matrix[rows(loading), n_factors] weighted = diag_pre_multiply(precision, loading);
  matrix[rows(y), n_factors] expected = design * regression';
  matrix[rows(y), n_factors] evidence = expected
      + append_col(y, diag_pre_multiply(-design[:, 1], given))
        * append_row(weighted, diag_pre_multiply(intercept, weighted));
  real deviance = dot_product(precision, totals[:, 3] + intercept .* (totals[:, 1] .* intercept - 2 * totals[:, 2]))
                  + dot_self(to_vector(expected)) - dot_product(totals[:, 1], log(precision))
                  + sum(totals[:, 1]) * log(2 * pi());
  array[n_factors, n_factors] vector[rows(y)] information;
  for (a in 1:n_factors) {
    for (b in 1:a) {
      information[a, b] = given * (weighted[:, a] .* loading[:, b]);
    }
  }
  for (a in 1:n_factors) {
    vector[rows(y)] pivot = 1 + information[a, a];
    deviance += dot_product(people, log(pivot)) - dot_product(evidence[:, a], evidence[:, a] ./ pivot);
    for (b in (a + 1):n_factors) {
      vector[rows(y)] ratio = information[b, a] ./ pivot;
      evidence[:, b] -= ratio .* evidence[:, a];
      for (c in (a + 1):b) {
        information[b, c] -= ratio .* information[c, a];
      }
    }
  }
  return -0.5 * deviance;
}

/**
 * With residual covariances the whole covariance matrix is inverted once, and each pattern is corrected
 * through the block of the inverse that belongs to its missing items. A row of `gaps` has a pattern's
 * first and last row, and its first and last entry of `missing_item`.
 */
real correlated_residuals_log_likelihood(matrix loading, vector intercept, matrix residual_covariance,
                                         matrix regression, data matrix y, data matrix given,
                                         data matrix design, data vector people, array[,] int gaps,
                                         array[] int missing_item) {
  int n_items = rows(loading);
  matrix[n_items, n_items] root = cholesky_decompose(tcrossprod(loading) + residual_covariance);
  matrix[n_items, n_items] precision = chol2inv(root);
  matrix[n_items, cols(design)] coefficient = loading * regression;
  coefficient[:, 1] += intercept;
  matrix[rows(y), n_items] residual = y - given .* (design * coefficient');
  matrix[rows(y), n_items] pull = residual * precision;
  real deviance = dot_product(to_vector(residual), to_vector(pull)) + 2 * sum(people) * sum(log(diagonal(root)))
                  + sum(people' * given) * log(2 * pi());
  for (k in 1:size(gaps)) {
    int n = gaps[k, 4] - gaps[k, 3] + 1;
    array[n] int absent = missing_item[gaps[k, 3]:gaps[k, 4]];
    matrix[n, n] part = cholesky_decompose(precision[absent, absent]);
    deviance += 2 * people[gaps[k, 1]] * sum(log(diagonal(part)))
                - dot_self(to_vector(mdivide_left_tri_low(part, pull[gaps[k, 1]:gaps[k, 2], absent]')));
  }
  return -0.5 * deviance;
}
