"""`map` on a thread pool with bounded read-ahead."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def shut_down_on_exit(pool: Executor) -> Iterator[Executor]:
    """Like `with pool`, for use in a generator: cancels pending tasks, and does not wait if the generator is closed.

    The garbage collector may close an abandoned generator in any thread and under any lock, so waiting could deadlock.
    """
    is_abandoned = False
    try:
        yield pool
    except GeneratorExit:
        is_abandoned = True
        raise
    finally:
        pool.shutdown(wait=not is_abandoned, cancel_futures=True)


def prefetch[T, R](function: Callable[[T], R], items: Iterable[T], thread_count: int) -> Iterator[R]:
    """Yield `function(item)` for each item in order, computing up to `thread_count` results ahead.

    Executor.map would submit every item at once and keep all results in memory.
    """
    with shut_down_on_exit(ThreadPoolExecutor(thread_count)) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
