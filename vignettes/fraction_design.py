"""The design of Martinez and Templin's (2023) study of 990 teachers, for simulating data like theirs.

The Q-matrix is their Table 1 and the network is the posterior means of their Table 2. Their data and item
estimates are not public, so the item parameters here are drawn from plausible ranges.
"""

import numpy as np
import pandas as pd

import stanmi

HIERARCHY = "AP -> PI + MC; PI + MC -> RU"
MEASURED_BY = {
    "RU": [1, 4, 5, 7, 12, 14, 15, 16, 17, 19, 23, 24, 25, 26, 27],
    "PI": [3, 6, 18, 19, 20, 21, 22, 24, 25, 27],
    "AP": [2, 8, 9, 10, 11],
    "MC": [13, 14, 15, 18, 20],
}
Q = pd.DataFrame(
    {attribute: [int(i in items) for i in range(1, 28)] for attribute, items in MEASURED_BY.items()},
    index=[f"item{i}" for i in range(1, 28)],
)
NETWORK = {
    "AP": {"intercept": 0.47},
    "PI": {"intercept": -1.37, "AP": 2.54},
    "MC": {"intercept": -1.31, "AP": 2.72},
    "RU": {"intercept": -3.75, "PI": 2.08, "MC": 0.97, "PI:MC": 1.07},
}
IMPACT = {
    "AP": {"intercept": 0.16},
    "PI": {"intercept": -0.07, "AP": 0.21},
    "MC": {"intercept": 0.43, "AP": -0.11},
    "RU": {"intercept": -0.87, "PI": -0.13, "MC": 1.31, "PI:MC": -0.33},
}
DIF = {
    "item1": {"intercept": 1.2},
    "item7": {"intercept": -1.2},
    "item20": {"intercept": 1.35},
    "item22": {"PI": 1.8},
}


def item_parameters(rng):
    items = {}
    for item, row in Q.iterrows():
        measured = list(Q.columns[row == 1])
        items[item] = {"intercept": rng.uniform(-2, -0.5)}
        if len(measured) == 1:
            items[item][measured[0]] = rng.uniform(1.5, 3)
        else:
            items[item] |= {attribute: rng.uniform(0.8, 1.6) for attribute in measured}
            items[item][":".join(measured)] = rng.uniform(0, 1)
    return items


def simulate(seed, dif=DIF, impact=IMPACT, scale=1):
    """The teachers' answers beside a `credential` column, and the true profiles. `scale` multiplies them."""
    credential = np.repeat(np.array(["no", "yes", None]), scale * np.array([321, 653, 16]))
    design = stanmi.DCM.design(Q, len(credential), hierarchy=HIERARCHY, group=credential)
    items = item_parameters(np.random.default_rng([seed, 0]))
    simulated = design.simulate(items, NETWORK, dif={"yes": dif}, impact={"yes": impact}, seed=seed + 1)
    return simulated.responses.assign(credential=credential), simulated.profiles
