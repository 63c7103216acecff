import json
from pathlib import Path

import pandas as pd
import pytest

SHARED = Path(__file__).parents[2] / "shared"


class Shared:
    """Real data sets and other programs' answers, which are kept beside the repository."""

    def path(self, name):
        if not (SHARED / name).exists():
            pytest.skip(f"needs ../shared/{name}, which is not part of the repository")
        return SHARED / name

    def csv(self, name, **options):
        return pd.read_csv(self.path(f"data/{name}.csv"), **options)

    def reference(self, name):
        return json.loads(self.path(f"reference/{name}.json").read_text())


@pytest.fixture(scope="session")
def shared():
    return Shared()
