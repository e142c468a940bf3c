"""Candidates made up for a call to vote, hosts that serve them, and a voter's shell."""

import contextlib
import functools
import http.server
import os
import subprocess
import sys
import threading
from pathlib import Path

from support.release.wheels import pack
from tenure_release.candidate.manifest import Distribution, Manifest
from tenure_release.candidate.shells import Posix, PowerShell

WINDOWS = sys.platform == "win32"
SHELL = PowerShell() if WINDOWS else Posix()


def wheel(folder, name="thing", tag="any", *requires, python="py3-none", extra="", **changes):
    """Write a wheel, and return its entry in the manifest."""
    folder.mkdir(exist_ok=True)
    metadata = "".join(f"Requires-Dist: {each}\n" for each in requires)
    metadata += f"Provides-Extra: {extra}\n" if extra else ""
    files = {f"{name}.py": f"FOLDER = {folder.name!r}"}
    file = pack(folder, files, name, tag, python=python, metadata=metadata)
    fields = {"kind": "variant", "variant": name, "extends": None, "gpu": False} | changes
    return Distribution(file.name, name, size=1, **{"reproducible": False} | fields)


def manifest_of(folder, url, *wheels):
    """Write a stand-in for the sdist, a page of links, and a manifest to take a hash of."""
    sdist = Distribution("thing-1.0.tar.gz", "thing", "sdist", "sdist", None, False, 1)
    (folder / sdist.file).write_text("Not an archive, so that any attempt to build it fails.")
    (folder / "manifest.json").write_text("{}")
    links = (f'<a href="{each.file}">{each.file}</a>' for each in (*wheels, sdist))
    (folder / "index.html").write_text("<!doctype html>" + "".join(links))
    hashes = {each.file: "ab" * 32 for each in wheels}
    return Manifest("thing", "1.0", 1, "c" * 40, False, url, None, (*wheels, sdist), hashes, False)


class PlainHost(http.server.SimpleHTTPRequestHandler):
    """Answers for a folder with its index.html."""

    def log_message(self, *arguments):
        pass


class BucketHost(PlainHost):
    """Serves files, and nothing for a folder."""

    def send_head(self):
        return self.send_error(403) if self.path.endswith("/") else super().send_head()


class SubversionHost(PlainHost):
    """An imitation of mod_dav_svn, which lists each folder and does not serve pages as HTML."""

    def send_head(self):
        if self.path.endswith("/"):
            return self.list_directory(self.translate_path(self.path))
        return super().send_head()

    def guess_type(self, path):
        return "text/plain"


@contextlib.contextmanager
def hosting(folder, host=PlainHost):
    handler = functools.partial(host, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def paste(lines, folder, **variables):
    """Run the lines as a voter's shell does, which goes on after a failure. Return the output."""
    script = Path(folder, "pasted.ps1" if WINDOWS else "pasted.sh")
    script.write_text("\n".join(lines) + "\n", encoding="utf-8-sig" if WINDOWS else "utf-8")
    shell = ["powershell", "-NoProfile", "-ExecutionPolicy", "Bypass", "-File"]
    return subprocess.run(
        [*(shell if WINDOWS else ["sh"]), script],
        cwd=folder,
        env=os.environ | {"no_proxy": "*", "LC_ALL": "C"} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    ).stdout
