"""threads.py [gil]: threads come to rest, one of them behind C code. With `gil`, one holds the GIL."""

import ctypes
import os
import queue
import sys
import threading
import time


def take_batch(batches):
    batches.get()  # take


def größe_計算_𝑥(value):
    time.sleep(600)  # sleep
    return value


def batches():
    yield sorted([1], key=größe_計算_𝑥)  # sorted


class Loader:
    def __init__(self):
        total = (
            1
            + 2
        )  # fmt: skip

        for batch in batches():  # loop
            total += batch


def load():
    Loader()  # load


def main():
    sys.setswitchinterval(1000)  # a thread gives up the GIL only where it comes to rest
    threads = [
        threading.Thread(target=take_batch, args=[queue.Queue()], daemon=True),
        threading.Thread(target=load, daemon=True),
    ]
    for thread in threads:
        thread.start()
    resting = {"wait", größe_計算_𝑥.__name__}
    while not resting <= {frame.f_code.co_name for frame in sys._current_frames().values()}:
        time.sleep(0.01)
    libc = (ctypes.PyDLL if "gil" in sys.argv else ctypes.CDLL)(None)
    os.write(1, b"ready\n")
    libc.pause()  # pause


main()  # module
