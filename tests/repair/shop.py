"""Wheels built on the spot, and an environment to fix."""

import base64
import contextlib
import functools
import hashlib
import http.server
import json
import threading
import zipfile

from support import cli, run

from envcheck._resolve.uv import find_uv
from envcheck._rules.versions import satisfies

NEEDS_OLD = "from lib import old\n"


def record_line(path, text):
    digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
    return f"{path},sha256={digest},{len(text.encode())}\n"


@contextlib.contextmanager
def serving(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Shop:
    """A folder of wheels, a folder of rules, and an environment that uv installs into."""

    def __init__(self, env, folder):
        self.env, self.wheels, self.rules = env, folder / "wheels", folder / "rules"
        self.wheels.mkdir()
        self.rules.mkdir()

    def wheel(self, name, version, source="new = 1\n", requires=(), folder=None, module=None, files=None):
        info = f"{name}-{version}.dist-info"
        headers = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {line}" for line in requires)]
        files = {
            f"{module or name}/__init__.py": source,
            **(files or {}),
            f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *headers]) + "\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{info}/RECORD"] = "".join(map(record_line, files, files.values())) + f"{info}/RECORD,,\n"
        with zipfile.ZipFile((folder or self.wheels) / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)

    def install(self, *pins):
        done = run(find_uv(), "pip", "install", "--python", self.env.python, "--no-deps", "-f", self.wheels, *pins)
        assert done.returncode == 0, done.stderr

    def rule(self, name, when, *fixes, severity="error"):
        lines = ["format = 1", f'summary = "{name} holds"', f'severity = "{severity}"', 'symptom = "Error"']
        lines += ['sources = ["https://example.org"]', "[when]"]
        lines += [f'packages.{package}.version = "{range_}"' for package, range_ in when.items()]
        firing = (f'{name} = "{1 if satisfies("1", range_) else range_.lstrip("=>")}"' for name, range_ in when.items())
        lines += ["[[examples]]", "fires = true", f"packages = {{ {', '.join(firing)} }}"]
        lines += ["[[examples]]", "fires = false"]
        for fix in fixes:
            lines += ["[[fixes]]", *(f"{key} = {json.dumps(value)}" for key, value in fix.items())]
        (self.rules / f"{name}.toml").write_text("\n".join(lines) + "\n")

    def fix(self, *arguments, **options):
        return cli("fix", "--python", self.env.python, "--rules", self.rules, *arguments, **options)

    def fix_with_dates(self, days, *arguments):
        """Against an index that gives the day of each release, such as {"lib-1.0": "2021-01-01"}."""
        wheels = self.wheels

        class Index(http.server.SimpleHTTPRequestHandler):
            def do_GET(self):
                if not self.path.endswith("/"):
                    return super().do_GET()
                files = []
                for wheel in wheels.glob(f"{self.path.strip('/')}-*"):
                    files.append({"filename": wheel.name, "url": f"/{wheel.name}", "hashes": {}})
                    files[-1]["upload-time"] = days["-".join(wheel.name.split("-")[:2])] + "T00:00:00Z"
                self.send_response(200)
                self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
                self.end_headers()
                return self.wfile.write(json.dumps({"files": files}).encode())

        with serving(functools.partial(Index, directory=wheels)) as index:
            return self.fix("--yes", *arguments, env={"UV_DEFAULT_INDEX": index, "PIP_FIND_LINKS": ""})

    def versions(self):
        return dict(path.name.removesuffix(".dist-info").split("-") for path in self.env.site.glob("*.dist-info"))
