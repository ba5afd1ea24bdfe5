"""Ways in which apps treat SIGTERM. It prints what it sees, and never ends by itself."""

import asyncio
import multiprocessing
import os
import signal
import sys
import time


def ready():
    print("ready", flush=True)
    time.sleep(600)


def none():
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    ready()


def handler():
    assert signal.signal(signal.SIGTERM, lambda *_: sys.exit(7)) is signal.SIG_DFL
    ready()


def restored():
    signal.signal(signal.SIGTERM, signal.signal(signal.SIGTERM, signal.SIG_IGN))
    none()


def raises():
    def clean_up(number, frame):
        os.write(1, b"cleaned up\n")
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)

    signal.signal(signal.SIGTERM, clean_up)
    ready()


def loop():
    async def main():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, os._exit, 7)
        print("ready", flush=True)
        await asyncio.sleep(600)

    asyncio.run(main())


def forks():
    for _ in range(20):
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
        child.start()
        child.terminate()
        child.join()
        assert child.exitcode == -signal.SIGTERM
    none()


globals()[sys.argv[1]]()
