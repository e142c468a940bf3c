"""Real package indexes on loopback, and a relay that puts faults in front of one."""

import base64
import contextlib
import hashlib
import http.client
import http.server
import select
import socket
import sys
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import requests

from tenure_release.system import process
from tenure_release.system.files import digest

HOST = "127.0.0.1"
USER, PASSWORD = "tester", "hush-hush"
CREDENTIALS = {"TWINE_USERNAME": USER, "TWINE_PASSWORD": PASSWORD}


@contextlib.contextmanager
def serving(command, folder):
    """`command` ends with the option that takes the port."""
    with socket.create_server((HOST, 0)) as placeholder:
        port = placeholder.getsockname()[1]
    with process.background([*command, str(port)], folder / "log") as server:
        while True:
            assert server.poll() is None, (folder / "log").read_text()
            with contextlib.suppress(OSError), socket.create_connection((HOST, port)):
                break
            time.sleep(0.05)
        yield f"http://{HOST}:{port}/"


def pypiserver(folder):
    (folder / "packages").mkdir(parents=True)
    hashed = base64.b64encode(hashlib.sha1(PASSWORD.encode()).digest()).decode()
    (folder / "passwords").write_text(f"{USER}:{{SHA}}{hashed}\n")
    command = [sys.executable, "-m", "pypiserver", "run", "--disable-fallback", folder / "packages"]
    return serving([*command, "-P", folder / "passwords", "-i", HOST, "--port"], folder)


@contextlib.contextmanager
def devpi(folder):
    """Yields the address of one user's index. It mirrors nothing."""
    programs, data = Path(sys.executable).parent, ("--serverdir", folder / "data")
    folder.mkdir()
    options = ("--no-root-pypi", "--root-passwd", PASSWORD)
    process.run([programs / "devpi-init", *data, *options], to="set up devpi")
    command = [programs / "devpi-server", *data, "--offline-mode", "--host", HOST, "--port"]
    with serving(command, folder) as url, requests.Session() as session:
        session.trust_env, root = False, ("root", PASSWORD)
        session.put(url + USER, json={"password": PASSWORD}, auth=root).raise_for_status()
        settings = {"bases": [], "volatile": False}
        session.put(f"{url}{USER}/dev", json=settings, auth=(USER, PASSWORD)).raise_for_status()
        yield f"{url}{USER}/dev/"


class Relay(http.server.ThreadingHTTPServer):
    """`meddle(request)` returns (status, body), or None to hang up. `request.forward()` is what the
    real index answers. To `request.more` it can add headers, or None for one to leave out."""

    def __init__(self, upstream, packages):
        super().__init__((HOST, 0), _Request)
        self.upstream, self.packages = urlsplit(upstream).netloc, packages
        self.url = f"http://{HOST}:{self.server_port}/"
        self.uploads = 0
        self.mend()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def mend(self):
        self.meddle = lambda request: request.forward()

    def held(self):
        return {file.name: digest(file) for file in self.packages.iterdir()}

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)


class _Request(http.server.BaseHTTPRequestHandler):
    reason = location = None

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.is_upload = self.command == "POST"
        self.server.uploads += self.is_upload
        self.more = {}
        if answer := self.server.meddle(self):
            with contextlib.suppress(ConnectionError):
                self.send_response(answer[0], self.reason)
                headers = {"Content-Length": len(answer[1]), "Location": self.location} | self.more
                for name, value in headers.items():
                    if value is not None:
                        self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(answer[1])

    def do_POST(self):
        self.do_GET()

    def forward(self):
        with contextlib.closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, self.body, dict(self.headers))
            response = upstream.getresponse()
            self.location = response.getheader("Location")
            return response.status, response.read()

    def hang(self, drip=b""):
        """Send nothing, or only `drip` ten times a second, until the client has gone."""
        with contextlib.suppress(OSError):
            for _ in range(1500):
                if select.select([self.connection], [], [], 0.1)[0]:
                    break
                self.wfile.write(drip)

    def log_message(self, *arguments):
        pass
