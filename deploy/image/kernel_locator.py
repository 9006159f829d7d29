"""Lets numba load the prebuilt kernels. Its own locators pass over a folder that they cannot write."""

import os

from numba.core.caching import UserProvidedCacheLocator


class ReadOnly(UserProvidedCacheLocator):  # type: ignore[misc]
    def ensure_cache_path(self) -> None:
        """An OSError sends code that was not prebuilt, such as a plug-in's, on to the next locator."""
        os.stat(self.get_cache_path())
