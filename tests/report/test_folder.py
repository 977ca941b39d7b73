"""An overwrite leaves nothing stale, and loses nothing, whatever happens."""

import json
from itertools import count
from pathlib import Path

import pytest

from fedpca import InputError
from fedpca.output.folder import check_destination, staged_folder

OLD = {"summary.json": "1", "scores.csv": "1", "sites/a/s.csv": "1", "sites/b/s.csv": "1"}
NEW = {"summary.json": "2", "sites/c/s.csv": "2", "figures/f.svg": "2", "report.html": "2"}
MINE = {"notes.txt": "mine", "sites/a/notes.txt": "mine"}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def save(out, files, overwrite=True):
    with staged_folder(out, overwrite=overwrite) as folder:
        put(folder, files)


def content(out):
    """Files with their text, and empty folders with None."""
    return {
        path.relative_to(out).as_posix(): path.read_text() if path.is_file() else None
        for path in out.rglob("*")
        if path.name != ".fedpca-files.json" and (path.is_file() or not any(path.iterdir()))
    }


@pytest.fixture
def out(tmp_path):
    save(tmp_path / "out", OLD)
    put(tmp_path / "out", MINE)
    return tmp_path / "out"


def test_only_the_earlier_result_goes(out):
    save(out, NEW)
    assert content(out) == NEW | MINE


def test_a_file_of_the_user_that_is_in_the_way_is_kept(out, caplog):
    put(out, {"report.html": "mine", "report.kept.html": "mine too", "figures": "a file"})
    save(out, NEW)
    kept = {"report.kept1.html": "mine", "report.kept.html": "mine too", "figures.kept": "a file"}
    assert content(out) == NEW | MINE | kept
    assert "report.kept1.html" in caplog.text


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failure_at_any_step_leaves_the_folder_as_it_was(out, monkeypatch, error):
    put(out, {"report.html": "mine", "figures": "a file"})
    before, rename = content(out), Path.rename
    for fatal in count():
        steps = count()

        def failing(source, target, steps=steps, fatal=fatal):
            if next(steps) == fatal:
                raise error
            return rename(source, target)

        monkeypatch.setattr(Path, "rename", failing)
        try:
            save(out, NEW)
        except error:
            assert content(out) == before
        else:
            break
    assert fatal > len(OLD) + len(NEW)
    assert "scores.csv" not in content(out)


def test_a_result_that_appeared_meanwhile_is_not_replaced_unasked(tmp_path):
    refusal = pytest.raises(InputError, match="--overwrite")
    with refusal, staged_folder(tmp_path / "out", overwrite=False) as folder:
        put(folder, NEW)
        save(tmp_path / "out", OLD)
    assert content(tmp_path) == {f"out/{name}": text for name, text in OLD.items()}


def test_a_folder_that_was_emptied_by_hand_needs_no_overwrite(tmp_path):
    save(tmp_path, {"summary.json": "1"})
    (tmp_path / "summary.json").unlink()
    save(tmp_path, NEW, overwrite=False)
    assert content(tmp_path) == NEW


def test_a_list_cannot_remove_files_outside_its_folder(out, tmp_path):
    put(tmp_path, {"other/data.csv": "mine"})
    (out / "link").symlink_to(tmp_path / "other")
    listing = json.loads((out / ".fedpca-files.json").read_text())
    listing["files"] += ["../other/data.csv", "link/data.csv", str(tmp_path / "other/data.csv")]
    (out / ".fedpca-files.json").write_text(json.dumps(listing))
    save(out, NEW)
    assert (tmp_path / "other/data.csv").read_text() == "mine"


def test_a_damaged_list_removes_nothing(out):
    (out / ".fedpca-files.json").write_text("{")
    save(out, NEW)
    assert list(content(out).values()).count("1") == len(OLD)


def test_a_broken_link_is_refused_before_the_work(tmp_path):
    (tmp_path / "out").symlink_to(tmp_path / "gone")
    with pytest.raises(InputError, match="not a folder"):
        check_destination(tmp_path / "out", overwrite=True)
