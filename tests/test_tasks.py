"""The script that sets up a clone."""

import shutil
import subprocess
import sys
import venv

import pytest

import tasks


@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        (((3, 10, 9), "Linux", "x86_64"), "3.11 or later, and this is 3.10"),
        (((3, 12, 0), "Darwin", "x86_64"), "Intel Macs"),
        (((3, 12, 0), "Windows", "ARM64"), "Windows on Arm"),
        (((3, 11, 0), "Darwin", "arm64"), None),
        (((3, 14, 1), "Windows", "AMD64"), None),
    ],
)
def test_a_machine_that_cannot_run_it_is_told_why(machine, reason):
    found = tasks.obstacle(*machine)
    assert found is None if reason is None else reason in found


def test_pins_are_left_out_where_they_have_no_wheels():
    assert tasks.pins_apply((3, 14, 2), "")
    assert tasks.pins_apply((3, 11, 0), "14.5")
    assert not tasks.pins_apply((3, 11, 0), "13.6.1")
    assert not tasks.pins_apply((3, 15, 0), "")


@pytest.mark.thorough
def test_a_useless_environment_is_replaced_and_a_good_one_kept(tmp_path):
    (tmp_path / "pyvenv.cfg").write_text("version = 3.8.10")
    (tmp_path / "stale").touch()
    python = tasks.environment(tmp_path)
    assert not (tmp_path / "stale").exists()
    assert subprocess.check_output([python, "-V"]).split()[1].decode() in sys.version
    (tmp_path / "installed").touch()
    assert tasks.environment(tmp_path) == python
    assert (tmp_path / "installed").exists()


@pytest.mark.thorough
def test_an_environment_without_pip_gets_it_and_keeps_its_packages(tmp_path):
    venv.create(tmp_path, with_pip=False, symlinks=sys.platform != "win32")
    (tmp_path / "installed").touch()
    subprocess.check_call([tasks.environment(tmp_path), "-m", "pip", "--version"])
    assert (tmp_path / "installed").exists()


def test_a_failing_command_ends_the_task_with_its_status():
    with pytest.raises(SystemExit, match="3"):
        tasks.run(sys.executable, ["-c", "raise SystemExit(3)"])


def test_a_copied_clone_installs_its_own_code(tmp_path, monkeypatch):
    installed = []
    monkeypatch.setattr(tasks, "run", lambda *_: installed.append(tasks.ROOT.name))
    (tmp_path / "first/.venv").mkdir(parents=True)
    for name in "pyproject.toml", "constraints.txt":
        (tmp_path / "first" / name).touch()
    for name in "first", "first", "copy", "copy":
        if not (tmp_path / name).exists():
            shutil.copytree(tmp_path / "first", tmp_path / name)
        monkeypatch.setattr(tasks, "ROOT", tmp_path / name)
        tasks.install(tasks.ROOT / ".venv/bin/python", "test")
    assert installed == ["first", "copy"]
