"""What is applied to a plain model from outside to make it fast. docs/performance.md lists each gain.

The model itself is never changed: these functions return a twin that shares its parameters.
"""

from onevector.acceleration.twin import Searcher, for_search, for_training

__all__ = ["Searcher", "for_search", "for_training"]
