#!/usr/bin/env python3
"""Write directories to standard output as an OCI image archive, one layer each.

Usage: mkimage.py NAME:TAG ROOTFS[:OVERLAY...] [ENTRYPOINT...]

IMAGE_USER, if set, is the image's USER. IMAGE_ENV has its ENV, one NAME=VALUE a line.
"""

import hashlib
import io
import json
import os
import platform
import sys
import tarfile

MEDIA = "application/vnd.oci.image."


def qualified(name):
    """Spell a name out the way containerd does when a Pod asks for it."""
    if not name.startswith("localhost/"):
        sys.exit(f"name the image localhost/{name}, so that nothing looks for it in a registry")
    return name if ":" in name.rpartition("/")[2] else name + ":latest"


def owned_by_root(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def packed(directory):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for entry in sorted(os.listdir(directory)):
            tar.add(os.path.join(directory, entry), entry, filter=owned_by_root)
    return buffer.getvalue()


def main(name, directories, *entrypoint):
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(kind, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        files["blobs/sha256/" + digest] = data
        return {"mediaType": MEDIA + kind, "digest": "sha256:" + digest, "size": len(data)}

    layers = [blob("layer.v1.tar", packed(directory)) for directory in directories.split(":")]
    machine = platform.machine()
    config = blob(
        "config.v1+json",
        {
            "os": "linux",
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine),
            "config": {
                "Env": [
                    "PATH=/usr/local/bin:/usr/bin:/bin",
                    *os.getenv("IMAGE_ENV", "").splitlines(),
                ],
                "Entrypoint": entrypoint,
                "User": os.environ.get("IMAGE_USER", ""),
            },
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]},
        },
    )
    manifest = blob(
        "manifest.v1+json",
        {
            "schemaVersion": 2,
            "mediaType": MEDIA + "manifest.v1+json",
            "config": config,
            "layers": layers,
        },
    )
    manifest["annotations"] = {"io.containerd.image.name": qualified(name)}
    files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": [manifest]}).encode()

    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as tar:
        for path, data in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))


if __name__ == "__main__":
    if len(sys.argv) < 3 or not all(map(os.path.isdir, sys.argv[2].split(":"))):
        sys.exit(__doc__)
    main(*sys.argv[1:])
