"""From a name in a registry to a build on this machine."""

import fcntl
import hashlib
import os
import sys
import tempfile

from vecmarl.backends.unity.client import UnityEnvRegistry, binary_utils, default_registry
from vecmarl.core.errors import check_choice


def download(name: str, manifest: str | None) -> tuple[str, list[str]]:
    """The build's path and the arguments that its entry asks for. Unity's client caches it."""
    registry = default_registry
    if manifest is not None:
        registry = UnityEnvRegistry()
        registry.register_from_yaml(manifest)
    # 0.28.0 would let several workers unpack one download over each other.
    lock_name = f"vecmarl-unity-{os.getuid()}-{hashlib.sha256(name.encode()).hexdigest()[:16]}.lock"
    with open(os.path.join(tempfile.gettempdir(), lock_name), "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # An entry's only public method launches it too, behind the client's own server.
        entry = registry[check_choice("registered_name", name, registry)]
        url = getattr(entry, f"_{sys.platform}_url", None)
        if url is None:
            raise FileNotFoundError(f"the registry has no build of {name!r} for {sys.platform}")
        return binary_utils.get_local_binary_path(name, url), entry._add_args or []
