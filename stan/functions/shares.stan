/** Log of a simplex from its log ratios to the first element. */
vector log_simplex_jacobian(vector log_ratio) {
  vector[rows(log_ratio) + 1] log_share = log_softmax(append_row(0, log_ratio));
  jacobian += sum(log_share);
  return log_share;
}

/** Dirichlet density of a simplex, given its logarithm. */
real log_scale_dirichlet(vector log_share, data vector concentration) {
  return lgamma(sum(concentration)) - sum(lgamma(concentration)) + dot_product(concentration - 1, log_share);
}
