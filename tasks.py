"""Set up a virtual environment in this clone, and run one of the project's tasks in it.

    python tasks.py demo        cross-validate, print quantiles and save a plot
    python tasks.py test        lint, check types and run the tests
    python tasks.py test-all    the same, with the slow tests too
    python tasks.py lint        only lint and check types
    python tasks.py docs        build the manual into docs/_build/html

The environment is .venv, or the folder that the variable VENV names. This file needs
only the standard library, and an old Python can run it far enough to say so.
"""

import hashlib
import os
import platform
import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
OLDEST_PYTHON = (3, 11)

LINT = ["-m ruff check .", "-m ruff format --check .", "-m mypy"]
PYTEST = "-m pytest -n 2 --dist worksteal"
# Each task has an extra of pyproject.toml, and commands that follow "python".
TASKS = {
    "demo": ("plot", ["examples/demo.py"]),
    "test": ("test", [*LINT, PYTEST + " -m 'not thorough'"]),
    "test-all": ("test", [*LINT, PYTEST]),
    "lint": ("test", LINT),
    "docs": ("docs", ["-m sphinx -W --keep-going docs docs/_build/html"]),
}


def obstacle(version, system, machine):
    """Return why skdistreg cannot be installed on such a machine, or None."""
    if version < OLDEST_PYTHON:
        return (
            "skdistreg needs Python 3.11 or later, and this is "
            f"{version[0]}.{version[1]}. Run the command with a newer one."
        )
    if (system, machine) == ("Darwin", "x86_64"):
        return (
            "skdistreg needs torch 2.5 or later, which is not built for Intel Macs. "
            "On Apple silicon, run the command with an arm64 Python."
        )
    if (system, machine) == ("Windows", "ARM64"):
        return (
            "skdistreg needs torch, which PyPI does not have for Windows on Arm. Run "
            "the command with an x64 Python, or in WSL."
        )
    return None


def pins_apply(version, macos):
    """Tell whether the versions in constraints.txt are built for such a machine."""
    return version < (3, 15) and not (macos and int(macos.split(".")[0]) < 14)


def environment(folder):
    """Return the environment's Python, making it anew unless it is this version."""
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    settings = folder / "pyvenv.cfg"
    if settings.exists():
        check = f"import sys; assert sys.version_info[1] == {sys.version_info[1]}"
        quiet = {"stderr": subprocess.DEVNULL}
        if python.exists() and not subprocess.call([str(python), "-c", check], **quiet):
            if subprocess.call([str(python), "-c", "import pip"], **quiet):
                run(python, ["-m", "ensurepip"])  # uv makes environments without it
            return python
        print(f"{folder} is broken or has another Python, so it is made anew.")
    venv.create(
        folder, clear=settings.exists(), with_pip=True, symlinks=os.name != "nt"
    )
    return python


def install(python, extra):
    """Install the package with an extra, unless that is done and nothing changed."""
    lists = ROOT / "pyproject.toml", ROOT / "constraints.txt"
    # An installation points at its clone, so a copy of both must install again.
    contents = [os.fsencode(ROOT), *map(Path.read_bytes, lists)]
    state = hashlib.sha256(b"".join(contents)).hexdigest()
    stamp = python.parents[1] / f".installed-{extra}"
    if stamp.exists() and stamp.read_text() == state:
        return
    # Without a wheel, pip then stops and names the package, where it would compile.
    command = ["-m", "pip", "install", "--no-compile", "--only-binary", ":all:"]
    if pins_apply(sys.version_info, platform.mac_ver()[0]):
        command += ["--constraint", "constraints.txt"]
    run(python, [*command, "--editable", f".[{extra}]"])
    stamp.write_text(state)


def run(python, arguments):
    """Run a command in the clone, and stop with its exit status if it fails."""
    print("python", *arguments, flush=True)
    # The tests use one process for each core, and start many more that share bytecode.
    variables = dict(os.environ, OMP_NUM_THREADS="1", PYTHONDONTWRITEBYTECODE="")
    status = subprocess.call([str(python), *arguments], cwd=ROOT, env=variables)
    if status:
        sys.exit(status)


def main(arguments):
    # On Windows, platform names the processor even where an x64 Python is emulated.
    emulated = sysconfig.get_platform() == "win-amd64"
    machine = "AMD64" if emulated else platform.machine()
    reason = obstacle(sys.version_info, platform.system(), machine)
    if reason or len(arguments) != 1 or arguments[0] not in TASKS:
        sys.exit(reason or __doc__)
    extra, commands = TASKS[arguments[0]]
    python = environment(ROOT / (os.environ.get("VENV") or ".venv"))
    install(python, extra)
    for command in commands:
        run(python, shlex.split(command))


if __name__ == "__main__":
    main(sys.argv[1:])
