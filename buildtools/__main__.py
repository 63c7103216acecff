"""Recompile changed Stan programs for an editable install."""

import argparse

from buildtools.executables import ROOT, VARIANTS, build

parser = argparse.ArgumentParser(prog="python -m buildtools", description=__doc__)
parser.add_argument("programs", nargs="*", help="names in stan/, without .stan (default: all)")
parser.add_argument("--variant", choices=list(VARIANTS), action="append", help="default: all")
arguments = parser.parse_args()
build(ROOT / "stanmi" / "bin", arguments.programs, arguments.variant or ())
