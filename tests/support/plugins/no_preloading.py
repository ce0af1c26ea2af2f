"""Workers that load this offer no library to their parent, so each imports everything for itself."""

from perfgate.worker.runtime import preloading

preloading._SHAREABLE, preloading._LIBRARIES = (), frozenset()
