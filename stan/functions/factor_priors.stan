/**
 * Keeps value[bounded[k]] on one side of a weighted sum of other values: its partners, first_partner[k]
 * to first_partner[k + 1] - 1. With no partners the bound is zero. A positive `width` keeps it above and
 * a negative one below. Further than a few widths from its bound, a value is left as it was.
 */
vector bounded_jacobian(vector unbounded, array[] int bounded, data vector width, array[] int first_partner,
                        array[] int partner, data vector partner_weight) {
  vector[rows(unbounded)] value = unbounded;
  vector[size(bounded)] clearance;
  for (k in 1:size(bounded)) {
    real bound = 0;
    for (p in first_partner[k]:(first_partner[k + 1] - 1)) {
      bound = fma(partner_weight[p], value[partner[p]], bound);
    }
    clearance[k] = (value[bounded[k]] - bound) / width[k];
    value[bounded[k]] = fma(width[k], log1p_exp(clearance[k]), bound);
  }
  jacobian += sum(log_inv_logit(clearance));
  return value;
}

/**
 * Deviations from raw values, in units of their posterior SD given the prior's `spread` and the data's
 * `error`: centred where the data are strong and non-centred where they are weak. With a positive
 * `stretch` the unit grows along a heavy tail, until it is `error` and only the data matter.
 */
vector deviations_jacobian(vector raw, vector spread, data vector error, data vector stretch) {
  vector[rows(raw)] unit = inv_sqrt(inv_square(spread) + inv_square(error));
  jacobian += sum(log(unit));
  if (max(stretch) == 0) {
    return unit .* raw;
  }
  vector[rows(raw)] stretched = stretch .* raw;
  vector[rows(raw)] grown = unit ./ error .* sinh(stretched);
  jacobian += sum(log(cosh(stretched))) - 0.5 * sum(log1p(square(grown)));
  return error ./ stretch .* asinh(grown);
}

/** Summed log kernel of exp(-|u|^power), with the cusp rounded off by `smoothing`. */
real power_kernel(vector u, data real power, data real smoothing) {
  return power == 2 ? -dot_self(u) : -sum(pow(square(u) + smoothing, power / 2));
}

/** Summed log kernel of a mixture of centred normals with SDs `spread` and weights `share`. */
real scale_mixture_kernel(vector u, data vector spread, data vector share) {
  return sum(log(exp(square(u) * (-0.5 * inv_square(spread'))) * (share ./ spread)));
}

/** The correlations below the diagonal, row by row, from the canonical partial correlations in that order. */
vector correlations_from_partial(vector partial, int n) {
  matrix[n, n] root = identity_matrix(n);
  vector[rows(partial)] correlation;
  int k = 0;
  for (a in 2:n) {
    real left = 1;
    for (b in 1:(a - 1)) {
      k += 1;
      root[a, b] = partial[k] * left;
      left *= sqrt(1 - square(partial[k]));
      correlation[k] = dot_product(root[a, 1:b], root[b, 1:b]);
    }
    root[a, a] = left;
  }
  return correlation;
}

/** The symmetric matrix with a unit diagonal and `entries` at the places in `pair`. */
matrix unit_symmetric(vector entries, array[,] int pair, int n) {
  matrix[n, n] result = identity_matrix(n);
  for (k in 1:size(pair)) {
    result[pair[k, 1], pair[k, 2]] = entries[k];
    result[pair[k, 2], pair[k, 1]] = entries[k];
  }
  return result;
}

/**
 * Correlations for some pairs of variables, the other pairs being uncorrelated. `z` is drawn towards zero
 * along its own direction until the matrix is positive definite, which reaches every such matrix once.
 * For a lone pair this is tanh(z).
 */
vector sparse_correlations(vector z, array[,] int pair) {
  if (rows(z) == 1) {
    return tanh(z);
  }
  real reach = 1 - eigenvalues_sym(unit_symmetric(z, pair, max(to_array_1d(pair))))[1];
  return reach < 1e-8 ? z : z * (tanh(reach) / reach);
}

/** The gap itself from 0.05 up; below that, a positive curve that joins it smoothly. */
real positive_gap(real gap) {
  return gap >= 0.05 ? gap : 0.05 * exp(gap / 0.05 - 1);
}
