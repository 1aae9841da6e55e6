"""The two environment variables, DLCLOCK_PRIME and DLCLOCK_CACHE. Only this module reads them."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from .groups import is_prime

FULL_SIZE = 113
DATA = Path(__file__).parent / "data"  # the bundled runs and tables


def prime() -> int:
    """The prime that the notebooks run at: DLCLOCK_PRIME, or else the paper's 113."""
    text = os.environ.get("DLCLOCK_PRIME", "").strip() or str(FULL_SIZE)
    if not (text.isdecimal() and len(text) < 8 and is_prime(int(text))):
        raise ValueError(f"DLCLOCK_PRIME must be a prime, such as 41; got {text!r}.")
    return int(text)


def cache_folder() -> Path:
    """The folder for trained runs: DLCLOCK_CACHE, or else the user's cache folder."""
    return Path(os.environ.get("DLCLOCK_CACHE") or user_cache_path("dlclock")).expanduser()
