"""Tiny container images."""

import hashlib
import io
import json
import tarfile

FOLDER = object()


class Link(str):
    pass


class Hard(str):
    pass


def tar(entries):
    """`entries` maps each path to text, bytes, a `Link`, a `Hard` link or `FOLDER`."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as archive:
        for name, content in entries.items():
            member, data = tarfile.TarInfo(name), b""
            member.mode = 0o755
            if content is FOLDER:
                member.type = tarfile.DIRTYPE
            elif isinstance(content, (Link, Hard)):
                member.type, member.linkname = tarfile.SYMTYPE if type(content) is Link else tarfile.LNKTYPE, content
            else:
                data = content.encode() if isinstance(content, str) else content
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return output.getvalue()


def save(path, layers, form="docker", step="RUN step", **settings):
    """Write an image whose config has these settings, such as `Cmd`."""
    files = {}

    def store(content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        files[f"blobs/sha256/{digest}"] = data
        return {"digest": f"sha256:{digest}"}

    stored = list(map(store, layers))
    history = [{"created_by": step}] * len(stored)
    rootfs = {"diff_ids": [each["digest"] for each in stored]}
    config = store({"os": "linux", "config": settings, "rootfs": rootfs, "history": history})
    if form == "docker":
        first, *rest = ("blobs/" + each["digest"].replace(":", "/") for each in (config, *stored))
        files["manifest.json"] = json.dumps([{"Config": first, "Layers": rest}])
    else:
        attestation = {**store({"config": config, "layers": [store({})]}), "platform": {"os": "unknown"}}
        index = store({"manifests": [attestation, store({"config": config, "layers": stored})]})
        files |= {"oci-layout": "{}", "index.json": json.dumps({"manifests": [index]})}
    path.write_bytes(tar(files))
    return str(path)
