"""The committed package, installed into a clean environment outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.acceptance
ROOT = Path(__file__).parents[2]


def test_it_runs_from_a_wheel_and_from_a_git_url(tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    run(sys.executable, "-m", "venv", "clean")
    pip, edgequad = (tmp_path / "clean" / "bin" / name for name in ("pip", "edgequad"))
    run("git", "clone", "--quiet", ROOT, "clone")
    run(pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", "dist", "./clone")
    for name, source in [("wheel", *tmp_path.glob("dist/*.whl")), ("git", f"git+{ROOT.as_uri()}")]:
        run(pip, "install", "--quiet", "-c", ROOT / "constraints.txt", source)
        printed = run(
            edgequad, "train", "--atlas=ward20", "--epochs=2", "--seeds=1,2", "--out", name
        )
        assert "simulated" in printed
        run(edgequad, "report", name)
        assert (tmp_path / name / "report" / "report.html").exists()
        run(pip, "uninstall", "--quiet", "--yes", "edgequad")
