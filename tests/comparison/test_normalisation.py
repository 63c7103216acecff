"""With no data the marginal likelihood is 1, in every Stan program. A new program needs tests/examples/."""

import importlib
from pathlib import Path

import numpy as np
import pytest

PROGRAMS = sorted(path.stem for path in (Path(__file__).parents[2] / "stan").glob("*.stan"))
EXAMPLES = {program: importlib.import_module(f"tests.examples.{program}").MODELS for program in PROGRAMS}


@pytest.mark.filterwarnings("ignore::stanmi.InputWarning")
@pytest.mark.parametrize(("program", "name"), [(p, name) for p in PROGRAMS for name in EXAMPLES[p]])
def test_the_prior_integrates_to_one(program, name):
    model = EXAMPLES[program][name]()
    model = model.without(np.ones(len(model.observations.weights), dtype=bool))
    assert program in (model.program().name, model.bridge_program().name)
    estimate = model.fit(seed=1).marginal_likelihood()
    assert estimate.mcse <= 0.05
    assert abs(estimate.log_ml) < 4 * estimate.mcse + 1e-3
