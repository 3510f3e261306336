"""Producing the next item of an iterator on a background thread."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor


def prefetch_items[T](items: Iterator[T]) -> Iterator[T]:
    """Yield `items`, producing each while the caller processes the previous. None ends them.

    >>> list(prefetch_items(iter("abc")))
    ['a', 'b', 'c']
    """
    pool = ThreadPoolExecutor(max_workers=1)
    try:
        future = pool.submit(next, items, None)
        while (item := future.result()) is not None:
            future = pool.submit(next, items, None)
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
