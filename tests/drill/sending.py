"""The drill's clients and load, without the command around them."""

import asyncio

from k8s_grace_drill import plan
from k8s_grace_drill.clients import caller_for
from k8s_grace_drill.clients.addresses import OneAddress
from k8s_grace_drill.load import Load
from k8s_grace_drill.tally import Tally


def plan_for(url, connection="kept-alive", rate=50, **options):
    return plan.Plan(plan.streams([url], [connection], rate), **{"timeout": 20, **options})


def send(url, times=1, pause=0, **options):
    async def run():
        made = plan_for(url, **options)
        caller, outcomes = caller_for(made, Tally(made.streams[0]), OneAddress()), []
        for _ in range(times):
            outcomes.append(await caller.send())
            await asyncio.sleep(pause)
        await caller.close()
        return outcomes

    return asyncio.run(run())


def failures(url, times=1, **options):
    return [outcome.failure for outcome in send(url, times, **options)]


def under_load(made, scene):
    async def run():
        load = Load(made, replicas=1)
        load.start()
        await asyncio.wait_for(scene(load), 30)
        load.stop()
        await load.land()
        await load.close()
        return load.tallies[0]

    return asyncio.run(run())


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)
