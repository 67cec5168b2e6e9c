"""What a user gets from `pip install`, away from the checkout."""

import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile

from tests.support import ROOT, unavailable


def run(*words, **options):
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result


def test_a_wheel_from_a_git_url_runs_the_demo_beside_a_users_own_modules(tmp_path):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        unavailable("needs a git checkout")
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        "-w",
        tmp_path,
        f"git+{ROOT.as_uri()}",
    )
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert all(name.startswith(("deepspeech2", "_deepspeech2_")) for name in archive.namelist())
        assert {"deepspeech2/serving/page.js", "deepspeech2/reporting/page.css"} <= set(archive.namelist())
        assert sum(item.file_size for item in archive.infolist() if "/sample/" in item.filename) < 3_000_000

    # A new environment that borrows this one's libraries, but not its link to the checkout.
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    (packages,) = (tmp_path / "venv").glob("lib/*/site-packages")
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        tmp_path / "venv/bin/python",
        "install",
        "--no-deps",
        "--no-index",
        wheel,
    )
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (work := tmp_path / "work").mkdir()
    for name in ("models", "tools", "decoders", "data_utils", "cloud"):
        (work / f"{name}.py").write_text("raise SystemExit('the package imported a module of the user')")

    python = tmp_path / "venv/bin/python"
    assert run(python, "-c", "import deepspeech2; print(deepspeech2.__file__)", cwd=work).stdout.startswith(
        str(packages)
    )
    result = run(python, "-m", "deepspeech2", "demo", cwd=work)
    assert float(re.search(r"^WER ([\d.]+)%", result.stdout, re.MULTILINE)[1]) < 15
    assert "warn" not in result.stderr.lower() and (work / "runs/demo/best/model.safetensors").is_file()
