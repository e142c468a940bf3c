"""A thread that has been joined does not count, however slowly it exits."""

import ctypes
import threading

from tenure_leaks._checker.meter import Meter
from tenure_leaks._engine import Counter, Kind


def test_reading_waits_for_a_joined_thread_to_exit():
    libc, key = ctypes.CDLL(None), ctypes.c_uint()
    libc.pthread_key_create(ctypes.byref(key), libc.usleep)  # it runs as a thread exits
    meter = Meter({}, 2)
    meter.read()
    thread = threading.Thread(target=libc.pthread_setspecific, args=(key, ctypes.c_void_p(150_000)))
    thread.start()
    thread.join()
    meter.read()
    libc.pthread_key_delete(key)
    before, after = meter.readings(Counter(Kind.THREADS))
    assert after <= before
