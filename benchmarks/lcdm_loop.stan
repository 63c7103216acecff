// The one-group LCDM for three attributes as textbooks write it: bounded parameters, and a loop over persons,
// classes and items. The posterior is stanmi's. With loop = 0 the same density is computed quickly, so that
// the gradients which Stan's default settings need can be counted in minutes.
data {
  int N;
  int I;
  int D;                          // items that measure two attributes
  array[N, I] int y;
  array[I] int first;             // each item's first attribute
  array[I] int second;            // its second, or 0
  array[D] int double_item;
  matrix[8, 3] alpha;
  int loop;
}
transformed data {
  matrix[N, I] x = to_matrix(y);
  row_vector[I] totals = rep_row_vector(1, N) * x;
}
parameters {
  vector[I] intercept;
  vector<lower=0>[I] main1;
  vector<lower=0>[D] main2;
  vector<lower=-fmin(main1[double_item], main2)>[D] interaction;
  vector[7] network;
}
model {
  matrix[I, 8] eta;
  vector[8] log_prevalence;
  for (c in 1:8) {
    row_vector[3] a = alpha[c];
    vector[3] node = [network[1], network[2] + network[3] * a[1],
                      [1, a[1], a[2], a[1] * a[2]] * network[4:7]]';
    log_prevalence[c] = a * node + sum(log1m_inv_logit(node));
    eta[:, c] = intercept + main1 .* a[first]';
    for (d in 1:D) {
      int i = double_item[d];
      eta[i, c] += a[second[i]] * (main2[d] + interaction[d] * a[first[i]]);
    }
  }
  intercept ~ normal(logit(0.25), 2);
  main1 ~ normal(0, 2);
  main2 ~ normal(0, 2);
  interaction ~ normal(0, 2);
  target += -normal_lccdf(-fmin(main1[double_item], main2) | 0, 2);
  network ~ normal(0, 2);
  if (loop) {
    matrix[I, 8] p = inv_logit(eta);
    for (n in 1:N) {
      vector[8] joint;
      for (c in 1:8) {
        vector[I] by_item;
        for (i in 1:I) {
          by_item[i] = y[n, i] * log(p[i, c]) + (1 - y[n, i]) * log(1 - p[i, c]);
        }
        joint[c] = log_prevalence[c] + sum(by_item);
      }
      target += log_sum_exp(joint);
    }
  } else {
    vector[8] b = log_prevalence + (rep_row_vector(1, I) * log1m_inv_logit(eta))';
    target += N * b[1] + totals * eta[:, 1] - categorical_logit_glm_lpmf(1 | x, b, eta);
  }
}
