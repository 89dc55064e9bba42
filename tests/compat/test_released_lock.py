"""A lock of each format still tells what is current, what is ours and what a person wrote."""

import shutil
from pathlib import Path

import pytest

from tests.support.command import translate, write, written  # noqa: F401
from translator_server.files.command.lock import FORMAT


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_released_lock_holds_for_every_kind(translate, capsys, version):  # noqa: F811
    shutil.copytree(Path(__file__).parent / f"lock-{version}", ".", dirs_exist_ok=True)
    before = written("out")
    # The corrections have changed each output, so every string's hashes are compared.
    translate("in", target="de", output="out/", check=True)

    for name, text in written("in").items():
        write(f"in/{name}", text.replace("Press Xa", "Press Xz"))
    translate("in", target="de", output="out/")
    assert written("out") == {name: text.replace("Xa", "Xz") for name, text in before.items()}
    assert "replaced" not in capsys.readouterr().err
