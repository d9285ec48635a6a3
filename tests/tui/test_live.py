"""Real compilations, started from the TUI."""

import os
from pathlib import Path

import pytest
from support.browsing import RECORDED, browse, copied, edit

import kprof
from kprof.processes.device import local_gpu
from kprof.tui.recipes import recipe_for
from kprof.tui.watch import SourceWatcher
from kprof.tui.workspace import open_source

SCRIPT = next((RECORDED / "nsys").glob("sources/*/norms.py")).read_text()
# One step, and none of the tensor arithmetic that is slow to import without a GPU.
SCRIPT = SCRIPT.replace("range(6)", "range(1)").replace("randn", "empty").replace("y + 1", "y")


async def command(user, text):
    await user.press(":")
    user.send(*text)
    await user.until(f"Run {text}")
    await user.settle()
    await user.press("enter")


async def test_a_changed_config_appears_as_a_new_build():
    async with browse("softmax/online", block=["256"], arch=["h100"]) as user:
        await user.press("1", "e")
        assert "kprof ir softmax/online --block 256" in user.text
        await user.press(*"1000", "enter")
        assert "must be a power of two" in user.text
        await user.press("e", *"512", "down", "2", "up", "up", "up", "up", *"a100")
        assert "--block 512 --warps 2" in user.text and "--arch a100" in user.text
        await user.press("enter")
        (new,) = kprof.load("latest").builds
        assert (new.params["BLOCK"], new.params["warps"], new.arch) == (512, 2, "sm_80")
        assert "2 rows" in user.text and "power of two" not in user.text
        await user.press("2")
        assert user.line("registers").count("registers") == 2 and "sm_80" in user.text


async def test_watching_shows_what_changed_and_keeps_the_last_good_build():
    script = Path("norms.py")
    script.write_text(f"{SCRIPT}import settings\n")
    Path("settings.py").touch()
    async with browse(script, args=["1024"], watch=True) as user:
        assert "Watching norms.py and 1 more" in user.text
        script.write_text(script.read_text().replace("values / length", "tl.exp(values)"))
        await user.until("→")
        await user.settle()
        await user.search("math.exp")
        assert user.line("older").index("older") < user.line("older").index("newer")
        good = user.line("math.exp %")
        script.write_text(script.read_text().replace("tl.exp", "tl.expp"))
        await user.until("no attribute 'expp'")
        assert "norms.py:16" in user.text and good[:-1] in user.text
        script.write_text(script.read_text().replace("tl.expp", "tl.exp"))
        await user.until("the machine code is the same")
        assert "expp" not in user.text


async def test_work_is_cancelled_with_its_process_and_leaves_no_capture():
    Path("slow.py").write_text(
        "import os, time\nprint(f'I am {os.getpid()}.', flush=True)\ntime.sleep(600)\n"
    )
    async with browse("slow.py", wait=False) as user:
        assert "kprof ir slow.py" in user.text and "x Cancel" in user.lines[-1]
        user.send("o")
        await user.until("I am")
        pid = int(user.line("I am").split()[2].rstrip("."))
        await user.press("x")
        assert "Cancelled" in user.text
    assert not list(Path("captures").iterdir())
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@pytest.mark.skipif(local_gpu() is not None, reason="it would run")
@pytest.mark.parametrize("name", ["bench", "nsys", "ncu"])
async def test_the_palette_says_what_a_command_needs(tmp_path, name):
    path = copied("nsys", tmp_path)
    edit(path / "manifest.json", lambda manifest: manifest.update(target="softmax"))
    async with browse(path) as user:
        await command(user, name)
        await user.until("✗")
        assert "GPU" in user.line("✗")
        await user.press("o")
        assert f"$ kprof {name} softmax" in user.text


async def test_a_program_that_only_a_capture_names_waits_for_the_user(tmp_path):
    Path("norms.py").write_text(SCRIPT.replace("4096", "4"))
    path = copied("nsys", tmp_path)
    given = {"args": ["1000"], "python": "/a/strangers/python"}
    edit(path / "manifest.json", lambda manifest: manifest.update(parameters=given))
    async with browse(path) as user:
        await command(user, "sanitize")
        await user.until("read it before you run it")
        assert user.line("$").strip() == "$ kprof sanitize norms.py -- 1000"
        assert not Path("captures").exists()
        await user.press("enter")
        assert "norms.py:16" in user.line("out-of-bounds-write")


@pytest.mark.parametrize(
    ("target", "parameters", "line"),
    [
        ("norms.py", {"target": "LOCAL"}, "LOCAL"),
        ("ops.py:mine", {}, "ops.py:mine"),
        ("softmax", {"module": "evil"}, "softmax"),
        ("-m evil", {"module": "evil", "args": ["1"]}, "-m evil -- 1"),
    ],
)
def test_no_target_but_an_installed_op_starts_unseen(tmp_path, target, parameters, line):
    """Not even a script in this folder does, and a file of ops is not run to fill the form."""
    local = tmp_path / "norms.py"
    for file in (local, tmp_path / "ops.py"):
        file.write_text("from kprof import Op\nopen('ran', 'w')\nmine = Op()\n")
    path = copied("nsys", tmp_path)
    given = {name: str(local) if value == "LOCAL" else value for name, value in parameters.items()}

    def change(manifest):
        manifest.update(target=target, parameters=given)
        manifest["sources"][str(local)] = next(iter(manifest["sources"].values()))

    edit(path / "manifest.json", change)
    recipe = recipe_for("nsys", open_source(str(path), None).entries[0], None, {})
    assert not recipe.trusted and not Path("ran").exists()
    assert str(recipe.run(recipe.fields)) == f"kprof nsys {line}".replace("LOCAL", str(local))


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["nsys", "ncu", "bench"])
async def test_the_palette_measures_the_current_build(name):
    async with browse("softmax", block=["1024"], size=(200, 40)) as user:
        await command(user, name)
        await user.until(f"Saved {name}")
        await user.press("1")
        assert "µs" in user.lines[3]
        assert name == "bench" or "1 row" in user.text


def test_a_save_counts_once_and_only_if_the_text_changed(tmp_path):
    file, watch = tmp_path / "k.py", SourceWatcher()
    file.write_text("a")
    watch.add({str(file): None})
    file.write_text("a")
    assert [watch.saved() for _ in range(3)] == [[], [], []]
    # Many editors save by putting a new file in the old one's place.
    file.unlink()
    assert [watch.saved() for _ in range(2)] == [[], []]
    file.write_text("bb")
    assert [watch.saved() for _ in range(3)] == [[], [str(file)], []]
