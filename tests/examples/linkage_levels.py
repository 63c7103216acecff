import pandas as pd

import stanmi

DATA = pd.DataFrame(
    {"student": range(6), "element": "E", "level": [1, 2] * 3, "score": 1, "g": list("aabbcc")}
)
PRIORS = {"item_main": (1, 1), "item_difference": (-0.3, 1)}

MODELS = {
    "one group": lambda: stanmi.LinkageLevels(DATA),
    "three groups": lambda: stanmi.LinkageLevels(DATA, group="g", priors=PRIORS),
}
