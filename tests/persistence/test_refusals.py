"""Bad files are refused, and a failed save harms nothing."""

import os
import pickle
import struct
import tracemalloc

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import skdistreg as sk
from skdistreg._storage import _container
from skdistreg._storage._format import FORMAT


@pytest.fixture
def data(models, path):
    sk.save(models["mdn-outputs-array"], path)
    return path.read_bytes()


def refused(path, data, cause):
    path.write_bytes(data)
    with pytest.raises(ValueError, match=cause):
        sk.load(path)


def test_truncated_and_extended_files(path, data):
    for size in [*range(34), len(data) // 2, len(data) - 1]:
        refused(path, data[:size], "truncated")
    refused(path, data + b"\0", "damaged")


def test_any_changed_byte(path, data):
    for i in [*range(32), *range(32, len(data), 97), len(data) - 1]:
        changed = data[:i] + bytes([data[i] ^ 1]) + data[i + 1 :]
        refused(path, changed, "checksum" if i >= 32 else "model.skd")


def test_a_newer_file(path, data):
    refused(path, data[:12] + struct.pack("<I", FORMAT + 1) + data[16:], "upgrade")


def test_a_pickle_is_not_opened(path):
    refused(path, pickle.dumps(sk.MDNRegressor()), "not written by skdistreg.save")


@pytest.mark.parametrize("sizes", [(64, 16 * 2**30 + 1), (2**28 + 1, 2**29)])
def test_sizes_are_checked_before_allocating(path, data, sizes):
    tracemalloc.start()
    try:
        refused(path, data[:16] + struct.pack("<QQ", *sizes) + data[32:], "limit")
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_what_could_not_be_loaded_is_not_saved(path, data, monkeypatch):
    monkeypatch.setattr(_container, "MAX_FILE_BYTES", 1000)
    with pytest.raises(ValueError, match="limit"):
        sk.save(sk.MDNRegressor(target_bounds=np.zeros(1000)), path)
    assert path.read_bytes() == data


def instance(name, **state):
    return {"object": {"class": name, "state": state, "requests": {}}}


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (instance("fractions.Fraction"), "unknown class"),
        ({"constant": "builtins.print"}, "unknown constant"),
        ({"dtype": "V8"}, "unknown dtype"),
        ({"surprise": 1}, "unknown surprise"),
        ({"tuple": {"range": [0, 10, 1]}}, "list was expected"),
        ({"array": 0}, "KeyError"),
        (instance("skdistreg.MDNRegressor", predict=1), "replace"),
        (instance("skdistreg.MDNRegressor", _format=FORMAT + 1), "newer"),
        ([], "no estimator"),
    ],
)
def test_bad_content_under_a_correct_checksum(model, cause, path):
    _container.write(path, {"model": model}, [])
    with pytest.raises(ValueError, match=cause):
        sk.load(path)


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        (["|O", [1], "C"], "invalid"),
        (["<U0", [2**40], "C"], "invalid"),
        (["<f8", [-1], "C"], "invalid"),
        (["<f8", [2**40], "C"], "larger than the file"),
    ],
)
def test_bad_array_layouts(layout, cause):
    with pytest.raises(ValueError, match=cause):
        list(_container._arrays(np.zeros(64, np.uint8), [layout]))


def test_a_file_cannot_point_a_pipeline_at_a_cache(path):
    sk.save(make_pipeline(sk.MDNRegressor(), memory=str(path.parent)), path)
    content, arrays = _container.read(path)
    assert content["model"]["object"]["state"]["memory"] is None
    content["model"]["object"]["state"]["memory"] = str(path.parent)
    _container.write(path, content, arrays)
    assert sk.load(path).memory is None


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("fault", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_old_file(step, fault, path, data, monkeypatch):
    def fail(*args):
        raise fault

    with monkeypatch.context() as patch:
        patch.setattr(os, step, fail)
        with pytest.raises(fault):
            sk.save(sk.MDNRegressor(), path)
    assert path.read_bytes() == data
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_saving_keeps_links_and_permissions(path, data):
    path.chmod(0o640)
    link = path.with_name("latest")
    link.symlink_to(path)
    sk.save(sk.CRPSRegressor(), link)
    assert isinstance(sk.load(path), sk.CRPSRegressor)
    assert path.stat().st_mode & 0o777 == 0o640


def test_bad_arguments(path):
    model = sk.MDNRegressor()
    with pytest.raises(ValueError, match="estimator first"):
        sk.save(path, model)
    with pytest.raises(ValueError, match="file's name"):
        sk.save(model, 3)
    with pytest.raises(ValueError, match="regular file"):
        sk.save(model, path.parent)
    with pytest.raises(FileNotFoundError, match="no folder"):
        sk.save(model, path / "model.skd")
    with pytest.raises(ValueError, match="backbone must be"):
        sk.load(path, backbone="linear")
