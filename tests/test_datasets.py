"""load_uci, against a server on loopback that holds a made-up file."""

import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

from skdistreg import datasets
from skdistreg.datasets import load_uci

# Two features, the target and a spare column, with as many rows as yacht has.
TABLE = np.arange(308 * 4.0).reshape(308, 4)
CONTENT = "".join(" \t".join(map(str, row)) + "\n" for row in TABLE).encode() + b"\n"
PATH = "UCI_Datasets/toy-folder/data/data.txt"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(self.server.content)

    def log_message(self, *args):
        """Keep quiet."""


@pytest.fixture(autouse=True)
def server(monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.status, server.content = [], 200, CONTENT
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    source = datasets._DataFile(
        "toy-folder", 2, 20, hashlib.sha256(CONTENT).hexdigest()
    )
    monkeypatch.setattr(datasets, "_SOURCES", {"toy": source})
    monkeypatch.setattr(datasets, "_BASE_URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("SKDISTREG_DATA", raising=False)
    yield server
    server.shutdown()
    server.server_close()


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def put(folder, content):
    (folder / PATH).parent.mkdir(parents=True)
    (folder / PATH).write_bytes(content)


def test_downloads_once(server, tmp_path):
    for _ in range(2):
        bunch = load_uci("toy", data_home=tmp_path)
        assert_array_equal(bunch.data, TABLE[:, :2])
        assert_array_equal(bunch.target, TABLE[:, 2])
    assert server.requests == [f"/{PATH}"]
    assert files_in(tmp_path) == [tmp_path / PATH]


def test_cache_is_in_the_home_folder_by_default(monkeypatch, tmp_path):
    for variable in ["HOME", "USERPROFILE"]:
        monkeypatch.setenv(variable, str(tmp_path))
    load_uci("toy")
    assert files_in(tmp_path) == [tmp_path / "skdistreg_data" / PATH]


def test_splits_are_the_published_ones(tmp_path):
    bunch = load_uci("toy", data_home=tmp_path)
    # The first test rows in the source repository's index files for yacht.
    assert_array_equal(bunch.splits[0][1][:3], [121, 115, 286])
    assert_array_equal(bunch.splits[19][1][:3], [74, 54, 250])
    for train, test in bunch.splits:
        assert len(test) == 31
        assert sorted([*train, *test]) == list(range(308))
    r2 = cross_val_score(LinearRegression(), bunch.data, bunch.target, cv=bunch.splits)
    assert r2 == pytest.approx(np.ones(20))


def test_damaged_cache_is_replaced(tmp_path):
    put(tmp_path, CONTENT[:100])
    assert len(load_uci("toy", data_home=tmp_path).target) == 308
    assert (tmp_path / PATH).read_bytes() == CONTENT


def test_simultaneous_loads_leave_one_whole_file(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        bunches = list(
            pool.map(lambda _: load_uci("toy", data_home=tmp_path), range(4))
        )
    assert [len(bunch.target) for bunch in bunches] == [308] * 4
    assert [path.read_bytes() for path in files_in(tmp_path)] == [CONTENT]


@pytest.mark.parametrize(
    ("status", "content", "message"),
    [
        (200, CONTENT.replace(b"7", b"8"), "wrong checksum"),
        (200, CONTENT[:100], "cut short"),
        (404, CONTENT, "Could not download.*404"),
    ],
    ids=["altered", "truncated", "missing"],
)
def test_bad_download_is_not_kept(server, tmp_path, status, content, message):
    server.status, server.content = status, content
    with pytest.raises(OSError, match=message):
        load_uci("toy", data_home=tmp_path)
    assert not files_in(tmp_path)


def test_offline_uses_the_cache_or_says_what_to_do(server, tmp_path):
    load_uci("toy", data_home=tmp_path / "warm")
    server.shutdown()
    server.server_close()
    assert len(load_uci("toy", data_home=tmp_path / "warm").target) == 308
    with pytest.raises(OSError, match=r"offline.*cold.*SKDISTREG_DATA"):
        load_uci("toy", data_home=tmp_path / "cold")


def test_mirror_replaces_the_download(server, monkeypatch, tmp_path):
    put(tmp_path, CONTENT)
    monkeypatch.setenv("SKDISTREG_DATA", str(tmp_path))
    assert_array_equal(load_uci("toy", data_home=tmp_path / "new").target, TABLE[:, 2])
    assert not server.requests
    assert files_in(tmp_path) == [tmp_path / PATH]


def test_bad_mirror_is_an_error(server, monkeypatch, tmp_path):
    monkeypatch.setenv("SKDISTREG_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="SKDISTREG_DATA is set"):
        load_uci("toy")
    put(tmp_path, CONTENT[:100])
    with pytest.raises(OSError, match="wrong checksum"):
        load_uci("toy")
    assert not server.requests


@pytest.mark.parametrize("name", ["iris", None, ["toy"]])
def test_unknown_name(name):
    with pytest.raises(ValueError, match="name must be one of toy"):
        load_uci(name)
