"""Drafts, and the rule that we replace or delete only what we wrote and nobody has changed."""

import os
import shutil
from pathlib import Path

import pytest

from zoo import files
from zoo.errors import UserError
from zoo.outputs import output_folder


def texts(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and ".zoo" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def write(folder, contents, how="add"):
    with output_folder(folder) as output, output.draft() as draft:
        for name, text in contents.items():
            files.write_text(draft / name, text)
        getattr(output, how)(draft)


def test_a_dead_process_of_the_same_id_leaves_nothing_in_a_new_folder(tmp_path):
    for number in range(3):
        files.write_text(tmp_path / f".unfinished-{os.getpid()}-{number}/data/old.txt", "old")
    with files.atomic(tmp_path / "data") as draft:
        files.write_text(draft / "new.txt", "new")
    assert texts(tmp_path / "data") == {"new.txt": "new"}


def test_drafts_of_the_dead_are_cleared_at_any_depth_and_those_in_use_stay(tmp_path):
    files.write_text(tmp_path / f"a/b/c/.unfinished-{os.getpid()}-0/old.txt", "old")
    with files.atomic(tmp_path / "a/new.txt") as draft:
        draft.write_text("new")
        files.remove_unfinished(tmp_path)
    assert texts(tmp_path) == {"a/new.txt": "new"}


def test_an_edit_is_kept_even_with_the_same_size_and_date(tmp_path, caplog):
    write(tmp_path, {"a": "one", "deep/b": "one"})
    status = (tmp_path / "a").stat()
    (tmp_path / "a").write_text("own")
    os.utime(tmp_path / "a", ns=(status.st_atime_ns, status.st_mtime_ns))
    (tmp_path / "c").write_text("own")
    for text in "two", "six":
        write(tmp_path, {"a": text, "deep/b": text, "c": text})
        assert texts(tmp_path) == {"a": "own", "deep/b": text, "c": "own"}
    assert "Kept your version of 2 files" in caplog.text


def test_a_copy_of_a_folder_is_still_ours(tmp_path):
    write(tmp_path / "first", {"a": "one"})
    copy = shutil.copytree(tmp_path / "first", tmp_path / "copy", copy_function=shutil.copyfile)
    write(copy, {"a": "two"})
    assert texts(copy) == {"a": "two"}


def test_a_kill_before_the_rename_or_within_the_manifest_leaves_the_file_ours(
    tmp_path, monkeypatch
):
    write(tmp_path, {"a": "one"})
    with output_folder(tmp_path) as output, output.draft() as draft:
        (draft / "a").write_text("two")
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(Path, "replace", lambda *_: exit())
            output.add(draft)
    with (tmp_path / ".zoo/manifest.jsonl").open("a") as manifest:
        manifest.write('["b", ["12')
    for text in "six", "ten":
        write(tmp_path, {"a": text})
        assert texts(tmp_path) == {"a": text}


def test_files_that_belong_together_are_swapped_whole_or_not_at_all(tmp_path):
    write(tmp_path, {"a": "one", "b": "one", "old/c": "one"}, "replace")
    (tmp_path / "notes").write_text("own")
    write(tmp_path, {"a": "two", "b": "two"}, "replace")
    assert texts(tmp_path) == {"a": "two", "b": "two", "notes": "own"}
    assert not (tmp_path / "old").exists()

    (tmp_path / "b").write_text("own")
    for name, cause in ("b", "changed since"), ("notes", "no record"):
        with pytest.raises(UserError, match=f"{name} is in the way, and .*{cause}"):
            write(tmp_path, {"a": "six", name: "six"}, "replace")
    assert texts(tmp_path) == {"a": "two", "b": "own", "notes": "own"}


def test_one_writer_at_a_time_and_no_trace_of_one_that_wrote_nothing(tmp_path):
    with output_folder(tmp_path / "out"), pytest.raises(UserError, match="Another command"):
        write(tmp_path / "out", {"a": "one"})
    assert not (tmp_path / "out").exists()
