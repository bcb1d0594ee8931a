"""What the studio refuses. Every request here goes to a studio that the test itself started."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest
import viser
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from unposed3d import InputError
from unposed3d.studio import open_studio
from unposed3d.studio.server import GuardedServer
from unposed3d.studio.uploads import file_name


@pytest.fixture(scope="module")
def address():
    with open_studio(port=0, max_upload=1) as url:
        yield urlsplit(url)


def get(address, **headers):
    connection = HTTPConnection(address.hostname, address.port)
    connection.request("GET", "/", headers=headers)
    with connection.getresponse() as response:
        return response.status, response.headers


def test_it_listens_on_loopback_alone(address):
    listening = [entry.laddr for entry in psutil.Process().net_connections() if entry.status == psutil.CONN_LISTEN]
    assert [host for host, port in listening if port == address.port] == ["127.0.0.1"]


def test_the_page_is_served_only_under_this_machines_names_and_never_framed(address):
    status, headers = get(address)
    assert status == 200
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert get(address, Host="localhost:9000")[0] == 200  # as through a forwarded port
    assert get(address, Host=f"elsewhere.test:{address.port}")[0] == 403


@pytest.mark.parametrize("path", ["/", "/upload"])
@pytest.mark.parametrize("origin", ["http://elsewhere.test", "http://127.0.0.1:1", "null"])
def test_pages_of_other_origins_are_refused(address, path, origin):
    with pytest.raises(InvalidStatus, match="403"), connect(f"ws://{address.netloc}{path}", origin=origin, proxy=None):
        pass


def test_no_piece_of_an_oversized_upload_is_asked_for(address):
    with connect(f"ws://{address.netloc}/upload", origin=address.geturl(), proxy=None) as socket:
        socket.send(json.dumps([{"name": "a.jpg", "size": 600_000}] * 2))
        with pytest.raises(ConnectionClosed):
            socket.recv()


def test_a_file_cannot_outgrow_its_stated_size(address):
    with connect(f"ws://{address.netloc}/upload", origin=address.geturl(), proxy=None) as socket:
        socket.send(json.dumps([{"name": "a.jpg", "size": 10}] * 2))
        assert json.loads(socket.recv()) == {"file": 0, "start": 0, "end": 10}
        socket.send(bytes(11))
        with pytest.raises(ConnectionClosed):
            socket.recv()


def test_there_is_no_public_tunnel(monkeypatch):
    monkeypatch.setattr(viser._viser, "ViserTunnel", lambda *_: pytest.fail("a tunnel was opened"))
    server = GuardedServer("127.0.0.1", 0)
    try:
        assert server.request_share_url() is None
    finally:
        server.stop()


def test_a_taken_port_and_an_empty_library_are_named(address, tmp_path):
    with (
        pytest.raises(InputError, match=f"port {address.port}: Address already in use"),
        open_studio(port=address.port),
    ):
        pass
    with pytest.raises(InputError, match="holds no cars"), open_studio(tmp_path, port=0):
        pass


@given(st.text() | st.sampled_from(["..", "../../a.jpg", "C:\\a.jpg", "ü" * 300 + ".mp4", "\ud800.jpg"]))
def test_any_file_name_stays_inside_its_folder(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("upload")
    (folder / file_name(name)).touch()
    assert len(list(folder.iterdir())) == 1
    assert file_name(name + ".mp4").endswith(".mp4")
