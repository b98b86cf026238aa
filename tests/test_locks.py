import threading
from concurrent.futures import ThreadPoolExecutor

from streamrec.locks import ReadWriteLock


def can_read(lock):
    is_free = lock.shared().acquire(timeout=0.05)
    if is_free:
        lock.shared().release()
    return is_free


def test_readers_do_not_wait_for_each_other():
    lock = ReadWriteLock()
    with lock.shared(), ThreadPoolExecutor(1) as thread:
        assert thread.submit(can_read, lock).result()


def test_a_writer_keeps_other_threads_out_and_may_read_itself():
    lock = ReadWriteLock()
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(can_read, lock).result()
        with lock, lock:
            assert can_read(lock)
            assert not thread.submit(can_read, lock).result()
        assert thread.submit(can_read, lock).result()


def test_a_thread_that_first_asks_during_a_write_is_kept_out_without_waiting_past_its_timeout():
    lock = ReadWriteLock()
    with ThreadPoolExecutor(1) as thread:
        with lock:
            assert not thread.submit(can_read, lock).result(timeout=30)
        assert thread.submit(can_read, lock).result()


def test_a_writer_waits_for_a_reader():
    lock, written = ReadWriteLock(), threading.Event()

    def write():
        with lock:
            written.set()

    with ThreadPoolExecutor(1) as thread:
        with lock.shared():
            thread.submit(write)
            assert not written.wait(0.05)
        assert written.wait(30)
