"""viser's server, with the guards that it lacks and a route for uploads.

viser has no hook into its handshake, so `websockets`' `serve` is wrapped while it starts. That ties this file to one
minor version of viser; if the wrapper is ever passed over, the studio refuses to run.
"""

from __future__ import annotations

import io
import ipaddress
import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import redirect_stdout
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import viser
import websockets.asyncio.server
from viser._messages import FileTransferStartUpload
from websockets.asyncio.server import ServerConnection, serve
from websockets.datastructures import Headers
from websockets.http11 import Request, Response

from unposed3d.runtime.errors import InputError, ModelError, brief_reason

Handler = Callable[[ServerConnection], Awaitable[None]]

UPLOAD_PATH = "/upload"
PAGE_ADDITIONS = Path(__file__).with_name("page.html")
# The page loads nothing from elsewhere, and no other page may frame it.
POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"


class GuardedServer(viser.ViserServer):
    def __init__(self, host: str, port: int) -> None:
        self.on_upload: Handler = ServerConnection.close
        listener, wrapped = _listen(host, port), []
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"

        def guarded_serve(on_visit: Handler, *_: Any, process_request: Any, **options: Any) -> serve:
            def respond(connection: ServerConnection, request: Request) -> Response | None:
                if not is_own_page(request.headers, host):
                    return connection.respond(HTTPStatus.FORBIDDEN, f"Only the studio's own page may ask: {self.url}\n")
                request.headers.pop("Accept-Encoding", None)
                response = process_request(connection, request)
                return response and _with_additions(response)

            async def route(connection: ServerConnection) -> None:
                is_upload = connection.request is not None and connection.request.path == UPLOAD_PATH
                await (self.on_upload if is_upload else on_visit)(connection)

            wrapped.append(True)
            return serve(route, sock=listener, process_request=respond, logger=_quiet_logger(), **options)

        vars(websockets.asyncio.server)["serve"] = guarded_serve
        try:
            with redirect_stdout(io.StringIO()):
                super().__init__(host="127.0.0.1", port=0, label="unposed3d studio", verbose=False)
        finally:
            vars(websockets.asyncio.server)["serve"] = serve
        if not wrapped:
            self.stop()
            raise ModelError(f"the studio doesn't work with viser {viser.__version__}; install the `studio` extra")
        self._websock_server.unregister_handler(FileTransferStartUpload)  # viser's own uploads have no limit
        self.gui.configure_theme(show_logo=False, show_share_button=False, brand_color=(37, 99, 235))

    def stop(self) -> None:
        with redirect_stdout(io.StringIO()):  # viser's farewell
            super().stop()

    def request_share_url(self, verbose: bool = True) -> None:
        """viser would open a public tunnel for any page that asked."""


def is_own_page(headers: Headers, host: str) -> bool:
    """Whether a request names this machine, and comes from no page or from one that this server gave out."""
    named, origins = headers.get_all("Host"), headers.get_all("Origin")
    if len(named) != 1 or any(urlsplit(origin).netloc != named[0] for origin in origins):
        return False
    # Any other name could be a stranger's that now resolves to this machine.
    name = urlsplit(f"//{named[0]}").hostname or ""
    return name in ("localhost", host.lower()) or _is_address(name)


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        reason = brief_reason(error).partition(" (while")[0]
        raise InputError(f"can't listen on {host}, port {port}: {reason}; choose another with --port") from error


def _with_additions(response: Response) -> Response:
    """viser's client is one page. Ours is that, with a style sheet and the upload script."""
    if response.status_code != HTTPStatus.OK:
        return response
    body = bytes(response.body).replace(b"</body>", PAGE_ADDITIONS.read_bytes() + b"</body>")
    headers = {"Content-Type": "text/html", "Content-Length": str(len(body)), "Content-Security-Policy": POLICY}
    return Response(response.status_code, response.reason_phrase, Headers(headers), body)


def _quiet_logger() -> logging.Logger:
    """websockets logs a traceback for each connection that a browser opens in advance and never uses."""
    logger = logging.getLogger(__name__)
    logger.addFilter(lambda record: record.msg != "opening handshake failed")
    return logger
