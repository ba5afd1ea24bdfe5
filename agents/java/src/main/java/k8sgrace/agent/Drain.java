package k8sgrace.agent;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import k8sgrace.agent.Connection.Notice;

/** Decides, look by look, what is told to go, what is closed, and what is still busy. */
final class Drain {
  // All in milliseconds.
  static final long IDLE = 250;

  /** Kubernetes needs a moment to take the Pod out of its routes. */
  private static final long FIRST_NOTICE = 1000;

  /** A caller that comes straight back is served this long, so that it does not spin. */
  private static final long NEXT_NOTICE = 2000;

  private static final long QUIET_MOMENT = 1000;
  private static final long SPREAD = 3000;
  private static final long PEERS_ANSWER = 2000;

  private static final boolean KEEP_STREAMS = "keep".equals(System.getenv("K8S_GRACE_STREAMS"));

  /** What is remembered of a connection or a stream from one look to the next. */
  private static final class Seen {
    boolean cameLater;
    long first;
    long active;
    long progress;
    boolean told;
    long due;
    Future<Boolean> ending;
  }

  /** The servers that the last look could not read. */
  final Set<Server> uncounted = new HashSet<>();

  int busy;
  int keptOpen;

  // A write to a peer that does not read blocks, and the watcher must not.
  private final ThreadPoolExecutor workers =
      new ThreadPoolExecutor(
          32,
          32,
          1,
          TimeUnit.SECONDS,
          new LinkedBlockingQueue<>(),
          work -> Task.daemon("close connections", null, work));

  private Map<Object, Seen> before = new IdentityHashMap<>();
  private Map<Object, Seen> seen = before;
  private boolean lookedBefore;
  private long now;

  Drain() {
    workers.allowCoreThreadTimeOut(true);
  }

  void look(Collection<Server> servers) {
    now = TimeUnit.NANOSECONDS.toMillis(System.nanoTime());
    before = seen;
    seen = new IdentityHashMap<>();
    uncounted.clear();
    busy = 0;
    keptOpen = 0;
    Unread unread = new Unread();
    for (Server server : servers) {
      String what = "count " + server.name() + "'s requests in flight";
      if (!Task.attempt(what, () -> look(server, unread))) {
        uncounted.add(server);
      }
    }
    lookedBefore = true;
    Arrivals.knowsOldConnections = Watcher.leaving;
  }

  private void look(Server server, Unread unread) throws Exception {
    List<Stream> streams = new ArrayList<>();
    if (Watcher.leaving) { // "down" ends none, and until then nothing would forget them again.
      Task.attempt("find " + server.name() + "'s streams", () -> streams.addAll(server.streams()));
    }
    Map<Object, Integer> carried = new IdentityHashMap<>();
    for (Stream stream : streams) {
      carried.merge(stream.connection, 1, Integer::sum);
      follow(server, stream);
    }
    for (Connection connection : server.connections()) {
      follow(server, connection, carried.getOrDefault(connection.key, 0), unread);
    }
    for (int port : server.ports()) {
      if (Watcher.draining && busy == 0 && unread.hasConnections(port)) {
        busy++;
      }
    }
  }

  private void follow(Server server, Connection connection, int streams, Unread unread) {
    Seen memory = remember(connection.key);
    if (!lookedBefore) {
      Arrivals.KNOWN.add(connection.key);
    }
    long requests = Math.max(0, connection.requests - streams);
    boolean closable =
        (Watcher.draining || connection.lingers)
            && streams == 0
            && connection.close != null
            && !Watcher.impaired;
    if (requests > 0
        || connection.progress != memory.progress
        || closable && now - memory.active >= IDLE && unread.hasBytes(connection)) {
      memory.active = now;
      memory.progress = connection.progress;
    }
    if (connection.tell != null && !memory.told && timeToTell(connection, memory, requests)) {
      memory.told = true;
      memory.active = now; // A request may be crossing the notice.
      start("tell " + server.name() + "'s callers to go", connection.tell);
    }
    if (now - memory.active < IDLE) {
      busy += (int) Math.max(1, requests);
    } else if (closable && (memory.ending == null || memory.ending.isDone())) {
      memory.ending = start("close " + server.name() + "'s idle connections", connection.close);
    }
  }

  private boolean timeToTell(Connection connection, Seen memory, long requests) {
    if (Arrivals.FRAGILE.has(connection.key)) {
      return Watcher.draining && requests == 0;
    }
    if (Watcher.draining) {
      return true;
    }
    long overdue = now - memory.first - (memory.cameLater ? NEXT_NOTICE : FIRST_NOTICE);
    if (connection.notice == Notice.REPEATED_WHEN_QUIET) {
      return overdue >= (requests == 0 ? 0 : QUIET_MOMENT);
    }
    return overdue >= 0 && connection.notice == Notice.REPEATED;
  }

  private void follow(Server server, Stream stream) throws Exception {
    Seen memory = remember(stream.key);
    if (KEEP_STREAMS) {
      keptOpen++;
      return;
    }
    if (Watcher.draining && memory.due == 0) {
      memory.due = now + ThreadLocalRandom.current().nextLong(IDLE, SPREAD - IDLE);
    }
    boolean wanted = memory.ending == null || memory.ending.isDone() && !memory.ending.get();
    if (wanted && memory.due != 0 && now >= memory.due) {
      memory.active = now;
      memory.ending = workers.submit(() -> end(server, stream.end));
    }
    if (wanted || now - memory.active < PEERS_ANSWER) {
      busy++;
    }
  }

  private static boolean end(Server server, Callable<Boolean> end) {
    try {
      return end.call();
    } catch (Throwable error) {
      Log.failed("end one of " + server.name() + "'s streams", error);
      return true;
    }
  }

  private Future<Boolean> start(String what, Task task) {
    return workers.submit(() -> Task.attempt(what, task));
  }

  private Seen remember(Object key) {
    Seen memory = before.get(key);
    if (memory == null) {
      memory = new Seen();
      memory.cameLater = lookedBefore;
      memory.first = now;
      memory.active = now;
    }
    seen.put(key, memory);
    return memory;
  }
}
