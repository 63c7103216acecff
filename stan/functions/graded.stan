/**
 * Twice the probability of each response in a graded probit model.
 *
 * A response's distance to the threshold on one side of its category is
 *   slope * row_trait + loading * trait + cut,
 * with the traits of its row, and the rest looked up in tables from both_signs. The sign puts the tail
 * that the response is likely to be in where erfc keeps its precision.
 *
 * The first size(middle) responses are in middle categories, whose other threshold is gap[middle] further
 * on. `extra` is empty, or a further term for each response. A loop is faster here than vector operations,
 * which copy every operand.
 */
vector doubled_probability(array[] int row, vector row_trait, vector trait, vector slope, array[] int slope_at,
                           vector loading, array[] int loading_at, vector cut, array[] int cut_at,
                           vector gap, array[] int middle, vector extra) {
  int n_middle = size(middle);
  int has_extra = rows(extra) > 0;
  vector[size(row)] p;
  for (n in 1:size(row)) {
    real near = fma(slope[slope_at[n]], row_trait[row[n]], fma(loading[loading_at[n]], trait[row[n]], cut[cut_at[n]]));
    if (has_extra) {
      near += extra[n];
    }
    p[n] = n > n_middle ? erfc(near) : erfc(near) - erfc(near + gap[middle[n]]);
  }
  return p;
}

/** A table over sqrt(2), followed by its negative, for looking up the terms of `near`. */
vector both_signs(vector table) {
  return append_row(table * sqrt(0.5), table * -sqrt(0.5));
}

/** sum(log(x)). This density is vectorised, and adds one node to the gradient's graph in all. */
real sum_of_logs(vector x) {
  return exponential_lpdf(0 | x);
}

/** Log density of SDs: half-normal where `shape` is 0, and otherwise inverse gamma on the variance. */
real sd_log_prior(vector sds, data vector shape, data vector scale) {
  real result = 0;
  for (k in 1:rows(sds)) {
    if (shape[k] == 0) {
      result += normal_lpdf(sds[k] | 0, scale[k]) + log2();
    } else {
      result += inv_gamma_lpdf(square(sds[k]) | shape[k], scale[k]) + log(2 * sds[k]);
    }
  }
  return result;
}

/**
 * Log density of normal loadings, truncated to key' * loading > 0, as a density of that product (`size`)
 * and of the coordinates of loading / size at right angles to `key`. The truncation fixes the trait's sign.
 */
tuple(real, real) loading_log_prior(real size, vector direction, data vector key, data vector prior) {
  real kept = std_normal_lcdf(prior[1] * sum(key) / (prior[2] * norm2(key)));
  return (normal_lpdf(size * direction | prior[1], prior[2]) - kept,
          (rows(key) - 1) * log(size) - log(norm2(key)));
}

/**
 * Effects root * z, one column for each level, with z standard normal. Returns them and the log density of `raw`.
 *
 * If the log likelihood of a level's effects e were score' * e - e' * information * e / 2, `raw` would be
 * standard normal in the posterior, whatever `root` is. Poor guesses cost speed and change no result.
 */
tuple(matrix, real) standardised_effects(matrix raw, matrix root, data matrix information, matrix score) {
  matrix[rows(raw), rows(raw)] spread
      = mdivide_left_tri_low(cholesky_decompose(add_diag(quad_form_sym(information, root), 1)),
                             identity_matrix(rows(raw)));
  matrix[rows(raw), cols(raw)] z = spread' * (raw + (spread * root') * score);
  return (root * z, std_normal_lpdf(to_vector(z)) + cols(raw) * sum(log(diagonal(spread))));
}
