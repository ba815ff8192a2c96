import threading

import pytest

from engine.common.prefetch import prefetch


def test_prefetch_neither_waits_nor_starts_tasks_when_closed_early():
    release_event = threading.Event()
    started_items = []
    finished_items = []

    def process_item(item):
        started_items.append(item)
        if item:
            release_event.wait(5)
            finished_items.append(item)
        return item

    results = prefetch(process_item, range(100), 1)
    assert next(results) == 0
    results.close()
    assert not finished_items
    assert started_items in ([0], [0, 1])
    release_event.set()


def test_prefetch_raises_in_order_and_joins_threads_when_task_fails():
    initial_threads = set(threading.enumerate())
    results = []
    with pytest.raises(ZeroDivisionError):
        for result in prefetch(lambda item: 6 // (3 - item), range(100), 2):
            results.append(result)
    assert results == [2, 3, 6]
    assert set(threading.enumerate()) <= initial_threads
