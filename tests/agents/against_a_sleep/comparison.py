"""Runs the shapes against a server with a sleep and with its agent, and judges what each lost."""

import http.client
import threading
from collections.abc import Callable, Collection
from concurrent.futures import wait
from contextlib import ExitStack
from typing import NamedTuple

from support.kubelet import Pod, later
from support.runtimes import certificate

from .scene import Lost, Scene
from .shapes import NOTICE, SHAPES, ask

WITHIN_THE_DRAIN = {"delay": 2, "drain": 6, "margin": 1}
PAST_THE_DRAIN = {"delay": 1, "drain": 1, "margin": 4}


class Server(NamedTuple):
    agent: str
    # Gives the arguments of `Pod`, with `command` among them. It may build or install things.
    pod: Callable[[], dict]
    speaks: Collection[str] = ("http",)
    # Whether the agent counts its work. If not, the agent must only do as well as the sleep.
    known: bool = True
    tls: bool = False
    # Whether it ends before SIGKILL, once it has an agent that knows it.
    exits: bool = True
    # The names of shapes that are not sent, and of those that need only do as well as the sleep.
    without: Collection[str] = ()
    unpromised: Collection[str] = ()
    # False spares two starts of a server whose agent never ends a process.
    past_the_drain: bool = True
    # The size of the WebSocket messages that it is sent.
    message_size: int = 70_000

    def promises(self, name):
        excused = name in self.unpromised or (name == "exit_handlers" and not self.exits)
        return self.known and not excused and not SHAPES[name].past_the_drain


def compare(server):
    """Assert that the agent does no worse. Returns what the sleep lost, by the shape's name."""
    assert {*server.without, *server.unpromised} <= SHAPES.keys()
    shapes = {
        name: shape
        for name, shape in SHAPES.items()
        if shape.needs in server.speaks and name not in server.without
        if server.promises(name) or not shape.racy
    }
    rounds = [(WITHIN_THE_DRAIN, {k: v for k, v in shapes.items() if not v.past_the_drain})]
    if server.past_the_drain and (late := {k: v for k, v in shapes.items() if v.past_the_drain}):
        rounds.append((PAST_THE_DRAIN, late))

    with ExitStack() as stack:
        arms = [
            (_scene(server, agent, settings, chosen, stack), chosen)
            for settings, chosen in rounds
            for agent in (None, server.agent)
        ]
        _side_by_side(lambda scene, _: _start(scene, stack), arms)
        losses = _side_by_side(_play, arms)
        slept, drained = ({k: v for arm in losses[i::2] for k, v in arm.items()} for i in (0, 1))
        print(f"\nThe sleep lost {slept}\nThe agent lost {drained}")
        faults = {
            name: f"{lost} (the sleep lost: {slept.get(name, 'nothing')})"
            for name, lost in drained.items()
            if server.promises(name) or name not in slept or _is_far_more(lost, slept[name])
        }
        assert not faults, "\n".join(f"{name}: {fault}" for name, fault in faults.items())
        _judge_the_stop(arms[1][0])
    return slept


def _is_far_more(lost, other):
    """How many calls a kill catches in flight varies from one run to the next."""
    return lost.count > other.count + 3


def _scene(server, agent, settings, shapes, stack):
    options = server.pod()
    options["env"] = {"K8S_GRACE_WEBSOCKET_NOTICE": NOTICE, **options.get("env", {})}
    if server.tls:
        options["files"] = {"tls.pem": certificate(), **options.get("files", {})}
    pod = Pod(agent=agent, settings=settings, grace=1, **options)
    return stack.enter_context(Scene(pod, server, settings["delay"], len(shapes)))


def _side_by_side(work, arms):
    futures = [later(lambda arm=arm: work(*arm)) for arm in arms]
    wait(futures)
    return [future.result() for future in futures]


def _start(scene, stack):
    stack.enter_context(scene.pod)
    if "http" in scene.server.speaks:  # A first request can be slow, and must not shift the times.
        assert ask(scene.http(), "/work").status == 200


def _play(scene, shapes):
    def lost_by(shape):
        try:
            shape.run(scene)
        except Exception as error:
            if not scene.has_begun:
                scene.ready.abort()
                raise
            if not isinstance(error, Lost | OSError | http.client.HTTPException):
                raise
            return error if isinstance(error, Lost) else Lost(repr(error))

    running = {name: later(lambda s=shape: lost_by(s)) for name, shape in shapes.items()}
    try:
        scene.ready.wait(120)
    except threading.BrokenBarrierError:
        errors = {name: future.exception() for name, future in running.items()}
        raise AssertionError(f"before the deletion: {errors}") from None
    scene.delete()
    wait([running[name] for name, shape in shapes.items() if not shape.endless])
    if scene.has_agent and scene.server.known and scene.server.exits:
        scene.stop.result()
    else:  # What still runs a while after SIGTERM ignores it, and the grace period adds nothing.
        scene.pod.signalled.wait()
        wait([scene.stop], max(2.5 - scene.now, 1))
        scene.pod.kill()
    return {name: lost for name, future in running.items() if (lost := future.result())}


def _judge_the_stop(scene):
    stop, lines = scene.stop.result(), scene.pod.lines
    if not scene.server.known:
        assert not [line for line in lines if "nothing is in flight" in line]
        return
    assert not [line for line in lines if "the agent is off" in line]
    assert stop.hook < scene.delay + WITHIN_THE_DRAIN["drain"], "something held the hook"
    assert stop.status != 137 or not scene.server.exits, "it was killed"
