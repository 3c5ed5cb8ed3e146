"""The build backend: that of setuptools, after which compiled kernels are added to the wheel.

The setting `kernels`, as in `pip wheel --config-settings kernels=all .`, says which:

    common   those of plain forests and trees, for this machine. It is the default, and a failure is no error.
    native   all, for this machine
    all      all, for every level of this architecture
    none     none, which gives a wheel for any platform
"""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403  The hooks that are not defined here are those of setuptools.

Settings = dict[str, str] | None
_CHOICES = ("common", "native", "all", "none")


def _choice(config_settings: Settings) -> str:
    choice = (config_settings or {}).get("kernels", "common")
    if choice not in _CHOICES:
        raise ValueError(f"kernels={choice} is not one of {', '.join(_CHOICES)}.")
    return choice


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:  # type: ignore[no-redef]
    """The kernels are found by running the package, so building them needs all that it does."""
    project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
    for_kernels = [] if _choice(config_settings) == "none" else ["wheel>=0.40", *project["dependencies"]]
    return [*build_meta.get_requires_for_build_wheel(config_settings), *for_kernels]


def build_wheel(  # type: ignore[no-redef]
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    choice = _choice(config_settings)
    shutil.rmtree(Path("build", "lib"), ignore_errors=True)  # setuptools would pack what an earlier build left there.
    with tempfile.TemporaryDirectory() as scratch:
        wheel = Path(scratch, build_meta.build_wheel(scratch, config_settings, metadata_directory))
        try:
            if choice != "none":
                wheel = _with_kernels(wheel, choice)
        except (subprocess.CalledProcessError, OSError) as error:
            if choice != "common":
                raise
            print(f"No kernels were built, so they will compile on first use: {error}", file=sys.stderr)
        shutil.copy(wheel, wheel_directory)
        return wheel.name


def _with_kernels(plain: Path, choice: str) -> Path:
    """A new wheel beside the plain one, with the kernels and the tag of the platform that they run on."""

    def run(*arguments: str | Path) -> None:
        subprocess.run([sys.executable, "-B", *arguments], check=True, env=environment)

    # The builder's own settings of Numba, such as bounds checks, must not shape what others will run.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    unpacked, packed = plain.parent / "unpacked", plain.parent / "packed"
    shutil.unpack_archive(plain, unpacked, "zip")
    run(Path(__file__).with_name("build_kernels.py"), unpacked, choice)
    packed.mkdir()
    run("-m", "wheel", "pack", "--dest-dir", packed, unpacked)
    run("-m", "wheel", "tags", "--remove", "--platform-tag", _platform_tag(), packed / plain.name)
    (wheel,) = packed.iterdir()
    return wheel


def _platform_tag() -> str:
    """The kernels are linked when they are loaded, and ask the C library only for functions that every version has."""
    machine = platform.machine()
    if platform.libc_ver()[0] == "glibc" and machine in ("x86_64", "aarch64"):
        return f"manylinux_2_17_{machine}"
    if sys.platform == "darwin":  # Python's own tag may say "universal2", but the kernels are for one architecture.
        return f"macosx_{'11_0' if machine == 'arm64' else '10_9'}_{machine}"
    return sysconfig.get_platform().replace("-", "_").replace(".", "_")
