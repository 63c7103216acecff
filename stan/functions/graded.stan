/**
 * Twice the probability of each response in a graded probit model.
 *
 * `near` is each response's distance, over sqrt(2), to the threshold on one side of its category, with
 * the sign that puts the tail it is likely to be in where erfc keeps its precision. The first rows(gap)
 * responses are in middle categories, whose other threshold is `gap` further on.
 */
vector doubled_probability(vector near, vector gap) {
  vector[rows(near)] p = erfc(near);
  p[1:rows(gap)] = head(p, rows(gap)) - erfc(head(near, rows(gap)) + gap);
  return p;
}

/** A table over sqrt(2), followed by its negative, for looking up the terms of `near`. */
vector both_signs(vector table) {
  return append_row(table / sqrt2(), table / -sqrt2());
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
 * About 1 when `size` is well above `doubt`, and in proportion to `size` below it; exactly 1 at `guess`.
 * Data know the loadings' ratios and the facets' probit SDs; the priors know loadings and the facets' own SDs.
 */
real blend(real size, data real doubt, data real guess) {
  return size / (size + doubt) * (guess + doubt) / guess;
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
