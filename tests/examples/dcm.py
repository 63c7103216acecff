from tests.dcm import cases

Q = cases.Q.loc[["E1", "E8", "E9"]]


def small(groups="ab", unlabelled=0, **options):
    return lambda: cases.model(
        cases.noise(9, Q).assign(x=range(9)), Q, group=cases.labels(9, groups, unlabelled), **options
    )


MODELS = {
    "saturated": small("a"),
    "soft hierarchy": small(hierarchy="A + B -> C", item_order=2, unlabelled=2),
    "strict hierarchy": small("abc", hierarchy="A -> B -> C", strict=True, unlabelled=2),
    "partial": small(invariance="full", free=["E9 ~ A", "E8 ~ B:C"], priors={"item_main": (1, 0.5)}),
    "reduced items": small(item_model={"E8": "dino", "E9": "dina"}, hierarchy=[], predictors="x"),
    "learned scale": small(invariance="approximate", item_order=1, network_order=1),
}
