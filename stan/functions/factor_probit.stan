/*
 * Probit likelihoods of one group's ordinal items. Thresholds (`cut`) and loadings on standard normal
 * factors (`slope`) come divided by sqrt(2) residual SDs, ready for erfc. Category c lies between
 * thresholds lower_cut[c] and upper_cut[c]; the two places after the last threshold are minus and plus
 * infinity.
 */

/** Log probability from twice the normal CDF at each end. The floor is above the difference's rounding. */
vector log_between(vector twice_lower, vector twice_upper) {
  return log(fma(twice_upper - twice_lower, 0.5, 1e-14));
}

/**
 * The table that mixture_log_likelihood takes, with quadrature nodes as its classes. `nodes` has a row
 * of ones above the factors' values. `lowest` is each item's first category, `higher` lists the others,
 * and `item` is the item of each of those, and so of each threshold.
 */
matrix probit_table(vector cut, matrix slope, data matrix nodes, array[] int item, array[] int lower_cut,
                    array[] int upper_cut, array[] int lowest, array[] int higher) {
  int n_nodes = cols(nodes);
  matrix[rows(cut) + 2, n_nodes] twice_below
      = append_row(erfc(append_col(-cut, slope[item]) * nodes), rep_matrix([0, 2]', n_nodes));
  matrix[size(lower_cut), n_nodes] log_p
      = to_matrix(log_between(to_vector(twice_below[lower_cut]), to_vector(twice_below[upper_cut])),
                  size(lower_cut), n_nodes);
  return append_row(log_p[lowest], log_p[higher] - log_p[lowest[item]]);
}

/**
 * Log likelihood given each person's factors (people by factors). Answer n is in category[n], and cell[n]
 * is its place in the matrix of people by items.
 */
real probit_log_likelihood(vector cut, matrix slope, matrix score, array[] int cell, array[] int category,
                           array[] int lower_cut, array[] int upper_cut) {
  vector[rows(cut) + 2] edge = append_row(cut, [-1e3, 1e3]');
  vector[size(cell)] location = to_vector(score * slope')[cell];
  return sum(log_between(erfc(location - edge[lower_cut[category]]), erfc(location - edge[upper_cut[category]])));
}
