"""The Hatch hook that puts compiled Stan programs into the wheel."""

import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

# Hatch loads this file by its path, outside any package.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from buildtools.executables import ROOT, build, native_variant


class StanBuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.staging = tempfile.TemporaryDirectory()
        if version == "editable":
            build(ROOT / "stanmi" / "bin", variants=[native_variant()])
            return
        build(Path(self.staging.name))
        build_data["force_include"][self.staging.name] = "stanmi/bin"
        build_data["pure_python"] = False
        # No Python extension is inside, so one wheel serves every Python on this platform.
        build_data["tag"] = f"py3-none-{next(iter(platform_tags()))}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.staging.cleanup()
