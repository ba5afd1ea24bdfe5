"""The sample under servers whose work the agent does not count. None handles SIGTERM."""

import os
import socket
import sys
import threading
import time

import sample

HOST, PORT = ADDRESS = "127.0.0.1", int(os.environ["PORT"])


def wsgiref():
    from socketserver import ThreadingMixIn
    from wsgiref.simple_server import WSGIServer, make_server

    class Threaded(ThreadingMixIn, WSGIServer):
        request_queue_size = 100

    make_server(HOST, PORT, sample.wsgi, Threaded).serve_forever()


def waitress():
    import waitress

    waitress.serve(sample.wsgi, host=HOST, port=PORT, threads=30)


def flask():
    import flask

    app = flask.Flask(__name__)
    app.wsgi_app = sample.wsgi
    app.run(HOST, PORT)


def django():
    from django.conf import settings
    from django.core.management import execute_from_command_line

    settings.configure(ALLOWED_HOSTS=["*"], WSGI_APPLICATION="sample.wsgi")
    execute_from_command_line(["manage.py", "runserver", "--noreload", f"{HOST}:{PORT}"])


def tornado():
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    from tornado.httpserver import HTTPServer
    from tornado.wsgi import WSGIContainer

    async def main():
        HTTPServer(WSGIContainer(sample.wsgi, ThreadPoolExecutor(30))).listen(PORT, HOST)
        await asyncio.Event().wait()

    asyncio.run(main())


def tcp():
    def exchange(sock):
        with sock:
            time.sleep(int(sock.makefile().readline() or 0) / 1000)
            sock.sendall(b"done")

    listener = socket.create_server(ADDRESS)
    while True:
        threading.Thread(target=exchange, args=[listener.accept()[0]]).start()


globals()[sys.argv[1]]()
