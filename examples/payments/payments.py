"""A small payment service that can be released without losing a payment. See README.md."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import asyncpg
import uvicorn
from fastapi import BackgroundTasks, FastAPI, Request, WebSocket
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from k8s_grace_drain import Consul, Drain, Instance, Registry, notice

PORT = int(os.environ.get("PORT", "8000"))
POOL_SIZE = int(os.environ.get("POOL_SIZE", "5"))
BANK_SECONDS = float(os.environ.get("BANK_MS", "20")) / 1000
USE_DRAIN = {"on": True, "off": False}[os.environ.get("USE_DRAIN", "on")]

# A sequence never rolls back, so it counts every transaction that got as far as its INSERT.
SCHEMA = """
SELECT pg_advisory_xact_lock(1);  -- Replicas start together.
DO $$ BEGIN IF to_regclass('tally') IS NULL THEN
    CREATE TABLE payments (id bigserial PRIMARY KEY, cents bigint NOT NULL, state text NOT NULL);
    CREATE VIEW tally AS SELECT
        (SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM payments_id_seq) AS begun,
        (SELECT count(*) FROM payments) AS committed;
END IF; END $$;
"""

log = logging.getLogger("payments")
pool: asyncpg.Pool


class Payment(BaseModel):
    cents: int = Field(gt=0, lt=10**12)


async def prepare_database() -> None:
    await pool.execute(SCHEMA)


async def close_pool() -> None:
    in_use = pool.get_size() - pool.get_idle_size()
    log.info("Closing the pool, with %d connections in use", in_use)
    await pool.close()


@asynccontextmanager
async def lifespan(api: FastAPI) -> AsyncIterator[None]:
    global pool
    # No connection yet: if the database is away, the warm-up check waits for it.
    pool = await asyncpg.create_pool(os.environ["DATABASE_URL"], min_size=0, max_size=POOL_SIZE)
    if not USE_DRAIN:
        await prepare_database()
    yield
    if not USE_DRAIN:
        await close_pool()


api = FastAPI(lifespan=lifespan)


@api.post("/payments", status_code=201)
async def pay(payment: Payment, background: BackgroundTasks) -> dict[str, int]:
    async with pool.acquire() as database, database.transaction():
        number = await database.fetchval(
            "INSERT INTO payments (cents, state) VALUES ($1, 'paid') RETURNING id", payment.cents
        )
        await asyncio.sleep(BANK_SECONDS)  # Stands for the call to the bank.
    background.add_task(send_receipt, number)
    return {"id": number}


async def send_receipt(number: int) -> None:
    """Runs after the response. Drain waits for it too, before it closes the pool."""
    await pool.execute("UPDATE payments SET state = 'receipted' WHERE id = $1", number)


@api.get("/tally")
async def tally() -> dict[str, int]:
    return dict(await pool.fetchrow("SELECT begun, committed FROM tally"))


@api.get("/tally/events")
async def tally_events(request: Request) -> StreamingResponse:
    """An endless stream, which ends on the notice. A browser then connects again, elsewhere."""
    draining = notice(request.scope)

    async def events() -> AsyncIterator[str]:
        while not draining.is_set():
            yield f"data: {(await tally())['committed']}\n\n"
            with suppress(TimeoutError):
                await asyncio.wait_for(draining.wait(), 1)

    return StreamingResponse(events(), media_type="text/event-stream")


@api.websocket("/tally/socket")
async def tally_socket(socket: WebSocket) -> None:
    """Needs no code for the release: Drain tells the client to reconnect, and closes."""
    await socket.accept()
    async for _ in socket.iter_text():
        await socket.send_json(await tally())


@api.get("/healthz/live")
@api.get("/healthz/ready")  # Reached only with USE_DRAIN=off: Drain answers it itself.
async def healthy() -> dict[str, str]:
    return {"state": "serving"}


def registries() -> list[Registry]:
    if url := os.environ.get("CONSUL_URL"):
        return [Consul(Instance("payments", os.environ["POD_IP"], PORT), url)]
    return []


app: FastAPI | Drain = api
if USE_DRAIN:
    app = Drain(api, warm_up=[prepare_database], on_drained=[close_pool], registries=registries())

if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s: %(message)s")
    logging.getLogger("httpx2").setLevel(logging.WARNING)  # Or every heartbeat is a line.
    host = os.environ.get("HOST", "127.0.0.1")
    # Longer than callers keep an idle connection, or we would close one as they use it.
    uvicorn.run(app, host=host, port=PORT, access_log=False, timeout_keep_alive=120)
