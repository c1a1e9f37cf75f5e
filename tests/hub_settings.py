"""Points the Hub's client at a port of this machine. It reads its settings once, so this is imported before it."""

import atexit
import os
import shutil
import socket
import tempfile

_KEYS = ("HF_ENDPOINT", "HF_HOME", "HF_HUB_OFFLINE", "HF_UPDATE_DOWNLOAD_COUNTS", "HF_HUB_DISABLE_TELEMETRY")


def apply():
    # Kept for the one test that downloads a real model.
    for key in _KEYS:
        os.environ.setdefault(f"REAL_{key}", os.environ.get(key, ""))
    reserved, home = socket.socket(), tempfile.mkdtemp()
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reserved.bind(("127.0.0.1", 0))  # it never listens, so the Hub is unreachable unless a test serves one there
    atexit.register(reserved.close)
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    os.environ.update(zip(_KEYS, (f"http://127.0.0.1:{reserved.getsockname()[1]}", home, "0", "0", "1"), strict=True))


def real_environment():
    real = {key: os.environ[f"REAL_{key}"] for key in _KEYS}
    return {key: value for key, value in (os.environ | real).items() if value or key not in real}
