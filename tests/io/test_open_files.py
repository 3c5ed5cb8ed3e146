"""`save` and `load` take open files, and a file that is saved over keeps its owner."""

import gzip
import io
import os
import zipfile

import pytest

import fastforest as ff

X, Y = [[0], [1], [2]], [0, 1, 10]


@pytest.fixture(scope="module")
def model():
    return ff.DecisionTreeRegressor().fit(X, Y)


class Stream(io.RawIOBase):
    """It cannot seek, and moves a few bytes at a time, as a pipe may."""

    def __init__(self, content=b""):
        self.content = io.BytesIO(content)

    def readable(self):
        return True

    writable = readable

    def write(self, content):
        return self.content.write(content[:7])

    def readinto(self, buffer):
        return self.content.readinto(memoryview(buffer)[:7])


def test_a_model_in_memory_has_the_bytes_of_its_file(model, tmp_path):
    ff.save(model, tmp_path / "model.ff")
    (memory := io.BytesIO()).write(b"before")
    ff.save(model, memory)
    assert memory.getvalue() == b"before" + (tmp_path / "model.ff").read_bytes()
    with pytest.raises(ValueError, match=r"is empty from its position on.*seek\(0\)"):
        ff.load(memory)
    memory.seek(len(b"before"))
    assert ff.load(memory).predict(X).tolist() == Y and not memory.closed


def test_a_stream_that_cannot_seek(model):
    ff.save(model, stream := Stream())
    assert not stream.closed
    assert ff.load(Stream(stream.content.getvalue())).predict(X).tolist() == Y
    with pytest.raises(ValueError, match="The open file is cut short"):
        ff.load(Stream(stream.content.getvalue()[:-1]))


@pytest.mark.parametrize(("opener", "name"), [(open, "model.ff"), (open, "model.csv"), (gzip.open, "model.ff.gz")])
def test_files_that_the_caller_opened(model, tmp_path, opener, name):
    with opener(tmp_path / name, "wb") as file:
        ff.save(model, file)
    with opener(tmp_path / name, "rb") as file:
        assert ff.load(file).predict(X).tolist() == Y
    if opener is open:
        assert ff.load(tmp_path / name).predict(X).tolist() == Y


def test_a_member_of_an_archive(model):
    with zipfile.ZipFile(io.BytesIO(), "w") as archive:
        with archive.open("model.ff", "w") as file:
            ff.save(model, file)
        with archive.open("model.ff") as file:
            assert ff.load(file).predict(X).tolist() == Y


@pytest.mark.parametrize(("file", "message"), [(io.StringIO(), "open for text"), (b"x", "BytesIO"), (None, "NoneType")])
def test_what_is_no_binary_file_is_named(model, file, message):
    with pytest.raises(TypeError, match=message):
        ff.save(model, file)
    with pytest.raises(TypeError, match=message):
        ff.load(file)


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("name", ["model.ff", "model.csv"])
def test_a_file_keeps_its_owner(model, tmp_path, name):
    (path := tmp_path / name).touch(0o640)
    os.chown(path, 1234, 5678)
    ff.save(model, path)
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (1234, 5678, 0o640)
    assert ff.load(path).predict(X).tolist() == Y
