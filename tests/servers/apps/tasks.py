import os
import time
from pathlib import Path

from celery import Celery

app = Celery(broker=os.environ["REDIS_URL"])


@app.task(name="work")
def work(seconds):
    Path("began").touch()
    time.sleep(seconds)
    Path("done").touch()
