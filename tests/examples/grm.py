from stanmi.grm import GRM
from tests.grm import cases

RATINGS = cases.ratings(rows=12, persons=2, raters=2)


def small(terms, items="a + b", **options):
    return lambda: GRM(f"{items} ~ {terms}", RATINGS, **options)


MODELS = {
    "single-level": small("age", "a + b + c", priors={"loading": "normal(1, 2)"}),
    "separate loadings": small(
        "age + (1 | person) + (1 + slope | rater)",
        separate_loadings=True,
        item_predictors="experience",
        priors={"item_sd": "inverse_gamma(1, 0.005)"},
    ),
    "correlated": small("(1 | person) + (0 + slope + threshold | rater)", correlated=True, row_trait=False),
}
