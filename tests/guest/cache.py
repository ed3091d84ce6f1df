"""Keeps fetched folders between runs, outside the checkout."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path


def cache_root() -> Path:
    root = Path(os.environ.get("HOTLINE_TEST_CACHE") or "~/.cache/hotline-tests").expanduser()
    root.mkdir(parents=True, exist_ok=True)
    return root.resolve()


def cached_folder(name: str, key: str, fill: Callable[[Path], None]) -> Path:
    """Returns the folder for `key`, calling `fill` on an empty one if there is none yet.

    The folder appears whole or not at all, and concurrent callers fill it once. Folders for other
    keys stay, since another checkout may be using them.
    """
    root = cache_root()
    folder = root / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:12]}"
    if folder.exists():
        return folder

    with open(root / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = root / f"{name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder
