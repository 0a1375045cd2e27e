"""Puts the collector and the agent in the wheel, as bin/gpucollector and lib/libgpuagent.so."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilderConfig

COLLECTOR = "gpucollector"
AGENT = "libgpuagent.so"


def build(checkout: str) -> Path:
    """Returns the folder with both binaries."""
    if shutil.which("cargo") is None:
        raise SystemExit("Building gpuagent needs Rust (https://rustup.rs) and a C compiler.")
    command = "cargo build --release --locked --package gpucollector --package gpuagent"
    messages = subprocess.check_output(
        [*command.split(), "--message-format=json-render-diagnostics"], cwd=checkout
    )
    programs = (json.loads(line).get("executable") for line in messages.splitlines())
    return Path(next(filter(None, programs))).parent


class Binaries(BuildHookInterface[WheelBuilderConfig]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        folder = Path(os.environ.get("GPUAGENT_BINARIES") or build(self.root))
        build_data["shared_scripts"][str(folder / COLLECTOR)] = COLLECTOR
        build_data["shared_data"][str(folder / AGENT)] = f"lib/{AGENT}"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
