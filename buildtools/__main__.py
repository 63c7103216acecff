"""`python -m buildtools [program ...]` recompiles changed Stan programs for an editable install."""

import sys

from buildtools.executables import ROOT, build, native_variant

build(ROOT / "stanmi" / "bin", sys.argv[1:], [native_variant()])
