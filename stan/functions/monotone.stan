/**
 * Normal coefficients, each truncated below at a bound set by earlier ones. Returns them and their log
 * prior density, renormalised at every bound.
 *
 * A constraint says that a coefficient plus some earlier ones (its partners) is not negative. Coefficient
 * bounded[k] has constraints first_constraint[k] to first_constraint[k + 1] - 1, and constraint c has
 * partners partner[first_partner[c]] to partner[first_partner[c + 1] - 1].
 *
 * A coefficient is a smooth maximum of location + scale * raw and its bound. Away from the bound that is
 * linear in raw, so the kink where two constraints swap over is felt only where it matters. `softness`
 * is the width of the bend, in prior SDs.
 */
tuple(vector, real) monotone_normal_jacobian(vector raw, data vector location, vector scale,
                                             data vector softness, array[] int bounded,
                                             array[] int first_constraint, array[] int first_partner,
                                             array[] int partner) {
  vector[rows(raw)] coefficient = location + scale .* raw;
  vector[size(bounded)] width = softness .* scale[bounded];
  vector[size(bounded)] bound;
  vector[size(bounded)] clearance;
  for (k in 1:size(bounded)) {
    real slack = positive_infinity();
    for (c in first_constraint[k]:(first_constraint[k + 1] - 1)) {
      real others = sum(coefficient[partner[first_partner[c]:(first_partner[c + 1] - 1)]]);
      if (others < slack) {
        slack = others;
      }
    }
    bound[k] = -slack;
    clearance[k] = (coefficient[bounded[k]] + slack) / width[k];
    coefficient[bounded[k]] = fma(width[k], log1p_exp(clearance[k]), bound[k]);
  }
  jacobian += sum(log(scale)) + sum(log_inv_logit(clearance));
  return (coefficient, normal_lpdf(coefficient | location, scale)
                       - std_normal_lcdf((location[bounded] - bound) ./ scale[bounded]));
}
