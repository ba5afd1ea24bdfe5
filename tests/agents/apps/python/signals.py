"""A server whose app treats SIGTERM, or has work left, in the way that the argument names.

Work ends when the file `release` appears, and then prints `finished`.
"""

import asyncio
import atexit
import multiprocessing
import os
import signal
import socketserver
import subprocess
import sys
import threading
import time

SERVER = socketserver.TCPServer(
    ("127.0.0.1", int(os.environ["PORT"])), socketserver.BaseRequestHandler
)


def say(text):
    os.write(1, f"{text}\n".encode())


def ready():
    say("serving")
    SERVER.serve_forever()


def work():
    while not os.path.exists("release"):
        time.sleep(0.01)
    say("finished")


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
        say("cleaned up")
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)

    signal.signal(signal.SIGTERM, clean_up)
    ready()


def loop():
    async def main():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, sys.exit, 7)
        say("serving")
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


def thread():
    threading.Thread(target=work, daemon=True).start()
    ready()


def child():
    subprocess.Popen(["sh", "-c", "until [ -e release ]; do sleep 0.05; done; echo finished"])
    ready()


def alarm():
    def ring(*_):
        say("finished") if os.path.exists("release") else signal.alarm(1)

    signal.signal(signal.SIGALRM, ring)
    signal.alarm(1)
    ready()


def main_thread():
    threading.Thread(target=ready, daemon=True).start()
    work()
    sys.exit(143)


atexit.register(lambda: say(f"atexit on {threading.current_thread().name}"))
globals()[sys.argv[1]]()
