import { setTimeout as sleep } from "node:timers/promises";

export async function POST() {
  return new Response(await sleep(20, "done\n"));
}
