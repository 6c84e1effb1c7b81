"""What the recipe needs of Python, and how it ends as a container's first process."""

import os
import re
import shutil
import signal
import subprocess
import tomllib

import psutil
import pytest
from helpers import RECIPE, ROOT, refused

from hcaloc_py.recipe.doctor import findings

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_doctor_lists_every_requirement():
    required = {re.match(r"[\w-]+", line)[0] for line in PROJECT["dependencies"]}
    subjects = {subject for mark, subject, _ in findings() if mark == "ok"}
    assert required | {"gsw", "h5py"} <= subjects and "pytest" not in subjects


@pytest.mark.parametrize(
    ("build", "suits"),
    [(f"cpython-3{minor}", minor == 14) for minor in range(13, 16)] + [("cpython-314t", False), ("pypy311", False)],
)
def test_setup_takes_only_a_python_that_has_the_wheels(tmp_path, build, suits):
    assert PROJECT["requires-python"] == ">=3.14,<3.15" and (ROOT / ".python-version").read_text() == "3.14\n"
    local = shutil.copytree(RECIPE / "local", tmp_path / "egs/hca/s5/local")
    (tmp_path / "hcaloc_py").mkdir()
    for name in ("hcaloc_py/__init__.py", "pyproject.toml", "constraints.txt"):
        (tmp_path / name).touch()
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\n[ "$1" = -c ] && echo {build}-x86_64-linux-gnu')
    python.chmod(0o755)
    result = subprocess.run(
        local / "setup.sh", env=os.environ | {"PYTHON": str(python)}, capture_output=True, text=True
    )
    assert ("cannot make" if suits else "needs CPython 3.14") in refused(result)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, None], ids=["ctrl_c", "stop", "failure"])
def test_as_the_first_process_run_sh_ends_on_a_signal_or_with_its_stages_status(tmp_path, ending):
    first = ["unshare", "--pid", "--fork", "--kill-child"]
    if subprocess.run([*first, "true"], capture_output=True).returncode:
        pytest.skip("a PID namespace needs root")
    shutil.copy(RECIPE / "run.sh", tmp_path)
    (tmp_path / "cmd.sh").write_text("train_cmd=none")
    (tmp_path / "path.sh").write_text(f"hcaloc() {{ echo working; sleep {600 if ending else 0}; return 7; }}")
    command = [*first, "env", "--default-signal", tmp_path / "run.sh", "--config", RECIPE / "conf/mini.toml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "working\n"
            if ending:
                psutil.Process(process.pid).children()[0].send_signal(ending)
            process.communicate(timeout=30)  # the pipe closes only when no process is left
        finally:
            process.kill()
    assert process.returncode == (128 + ending if ending else 7)
