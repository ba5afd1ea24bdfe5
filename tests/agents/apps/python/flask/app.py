"""A Flask app that knows nothing of k8s-grace."""

import time

from flask import Flask

app = Flask(__name__)


@app.get("/ready")
def ready():
    return "ready\n"


@app.post("/work")
def work():
    time.sleep(0.02)
    return "done\n"
