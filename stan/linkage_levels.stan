// Two-class models with fungible items, one for each unit: a linkage level in one group. The priors are
// dcm.stan's for one attribute, and each level's other groups are differences from its first.
data {
  int<lower=1> n_levels;
  int<lower=1> n_groups;
  array[5] real prior_mean;  // item intercept, main effect, base rate; item and base rate differences
  array[5] real<lower=0> prior_sd;

  // A cell is the students of one unit with the same numbers of answers and of correct answers.
  int<lower=0> n_cells;
  vector<lower=0>[n_cells] students;
  array[n_cells] int<lower=1, upper=n_levels * n_groups> unit;
  vector<lower=0>[n_cells] correct;
  vector<lower=0>[n_cells] wrong;
}
transformed data {
  int U = n_levels * n_groups;
  // The design whose product with a master's gains in log probability is each cell's log odds of mastery.
  vector[3 * n_cells] entry = to_vector(append_col(append_col(rep_vector(1, n_cells), correct), wrong)');
  array[3 * n_cells] int column;
  array[n_cells + 1] int first_entry = rep_array(3 * n_cells + 1, n_cells + 1);
  vector[3 * U] totals = rep_vector(0, 3 * U);
  for (c in 1:n_cells) {
    first_entry[c] = 3 * c - 2;
    for (j in 1:3) {
      column[3 * c - 3 + j] = (j - 1) * U + unit[c];
      totals[(j - 1) * U + unit[c]] += students[c] * entry[3 * c - 3 + j];
    }
  }
}
parameters {
  // The data measure the mean, variance and skew of the success probability, in that order of precision.
  // Sampling those keeps a level with little discrimination from becoming a narrow ridge.
  vector[U] raw_mean;
  vector[U] raw_spread;
  vector[U] raw_skew;
}
transformed parameters {
  vector[U] non_master_logit;
  vector[U] master_logit;
  vector[U] base_rate_logit;
  real log_prior;
  {
    // `spread` is the log of the probability's SD over its largest possible value, sqrt(mean (1 - mean)).
    // `tilt` runs from 0 to 1 over the base rates that keep both probabilities inside (0, 1).
    vector[U] spread = log_inv_logit(raw_spread);
    vector[U] tilt = inv_logit(raw_skew);
    vector[U] low = 2 * spread .* (1 - tilt);  // log(1 - non_master / mean)
    vector[U] high = 2 * spread .* tilt;       // log(1 - (1 - master) / (1 - mean))
    vector[U] below = log1m_exp(low);
    vector[U] above = log1m_exp(high);
    vector[U] low_term = log1p_exp(raw_mean + low);
    vector[U] high_term = log1p_exp(high - raw_mean);
    non_master_logit = raw_mean + below - low_term;
    master_logit = raw_mean - above + high_term;
    base_rate_logit = raw_mean + low - high;
    // The determinant of these three with respect to (raw_mean, low, high), then of low and high.
    jacobian += sum(high) + sum(log1p_exp(base_rate_logit)) + sum(log1p_exp(-raw_mean))
                - sum(below) - sum(above) - sum(low_term) - sum(high_term);
    jacobian += sum(log(-4 * spread .* tilt .* (1 - tilt))) + sum(spread) - sum(raw_spread);

    vector[U] main = master_logit - non_master_logit;
    log_prior = normal_lpdf(head(non_master_logit, n_levels) | prior_mean[1], prior_sd[1])
                + normal_lpdf(head(main, n_levels) | prior_mean[2], prior_sd[2])
                - n_levels * std_normal_lcdf(prior_mean[2] / prior_sd[2])
                + normal_lpdf(head(base_rate_logit, n_levels) | prior_mean[3], prior_sd[3]);
    for (g in 2:n_groups) {
      int first = (g - 1) * n_levels + 1;
      vector[n_levels] expected_main = head(main, n_levels) + prior_mean[4];
      log_prior += normal_lpdf(segment(non_master_logit, first, n_levels)
                               | head(non_master_logit, n_levels) + prior_mean[4], prior_sd[4])
                   + normal_lpdf(segment(main, first, n_levels) | expected_main, prior_sd[4])
                   - std_normal_lcdf(expected_main / prior_sd[4])
                   + normal_lpdf(segment(base_rate_logit, first, n_levels)
                                 | head(base_rate_logit, n_levels) + prior_mean[5], prior_sd[5]);
    }
  }
}
model {
  target += log_prior;
  if (n_cells > 0) {
    // There is no binomial coefficient: this is the likelihood of the answers, as in dcm.stan.
    vector[U] log_wrong = log1m_inv_logit(non_master_logit);
    vector[U] wrong_gain = log1m_inv_logit(master_logit) - log_wrong;
    vector[3 * U] non_master = append_row(log1m_inv_logit(base_rate_logit),
                                          append_row(log_wrong + non_master_logit, log_wrong));
    vector[3 * U] gain = append_row(base_rate_logit,
                                    append_row(wrong_gain + master_logit - non_master_logit, wrong_gain));
    target += dot_product(totals, non_master)
              + dot_product(students, log1p_exp(csr_matrix_times_vector(n_cells, 3 * U, entry, column,
                                                                        first_entry, gain)));
  }
}
