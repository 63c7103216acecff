/**
 * Each person's log likelihood in one group, when predictors give everyone class weights of their own.
 *
 * x        One column per person: 1 for each item answered, 1 for each answered with a 1, then z.
 * z        One column per person: the predictors, then 1.
 * table    One column per profile: each item's log P(0), then each item's logit.
 * weights  One row per cell of the network: its slopes, then its logit.
 * applies  Profiles by cells: 1 where the profile has that cell's parents.
 * mastered The same, where it has the cell's attribute too.
 */
vector regression_log_likelihood(data matrix x, data matrix z, matrix table, matrix weights,
                                 data matrix applies, data matrix mastered) {
  matrix[rows(applies), cols(x)] joint = append_col(table', mastered * weights) * x
                                         + applies * log1m_inv_logit(weights * z);
  vector[cols(x)] marginal;
  for (n in 1:cols(x)) {
    marginal[n] = log_sum_exp(col(joint, n));
  }
  return marginal;
}
