package k8sgrace.agent;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArraySet;
import java.util.concurrent.atomic.AtomicBoolean;
import k8sgrace.agent.Channel.Order;

/** The thread that follows the hook's orders. It runs none of the app's code, which may block. */
final class Watcher {
  // Each stays true once it is: the container is about to end.
  static volatile boolean leaving;
  static volatile boolean draining;

  /** Responses may not be retiring their connections, so one that looks unused may be in use. */
  static volatile boolean impaired;

  private static final AtomicBoolean STARTED = new AtomicBoolean();
  private static final Set<Server> SERVERS = new CopyOnWriteArraySet<>();

  private final Channel channel = new Channel(System.getenv(Agent.DIRECTORY_VARIABLE));
  private final Map<Server, List<Object>> openAtLeaving = new HashMap<>();
  private boolean answered;

  private Watcher() {}

  static void watch(Server server) {
    SERVERS.add(server);
    start();
  }

  static void start() {
    if (STARTED.compareAndSet(false, true)) {
      // With a web app's class loader, the thread would keep an undeployed app in memory.
      Task.inBackground("follow the hook", null, () -> new Watcher().run());
    }
  }

  private void run() throws InterruptedException {
    while (true) {
      Thread.sleep(leaving ? 20 : 100);
      Order order = channel.next();
      if (order != null) {
        follow(order);
      }
    }
  }

  private void follow(Order order) {
    boolean delayIsOver = !"leaving".equals(order.state);
    boolean first = !leaving;
    if (first) {
      noteConnections();
      leaving = true;
    }
    if (delayIsOver && !draining) {
      closeIdleConnections();
      draining = true;
    }
    if (SERVERS.isEmpty()) {
      Log.once(
          "this app's server is not Tomcat, Reactor Netty or Jetty. Its connections are not"
              + " retired; it only refuses readiness and leaves its registry");
    } else {
      Task.attempt("answer the hook", () -> answer(order, delayIsOver));
    }
    if (first) {
      Registrations.leave();
      Task.inBackground("turn Spring's readiness to refusing", null, Readiness::refuse);
    }
  }

  private void answer(Order order, boolean delayIsOver) throws Exception {
    if (!answered || !delayIsOver) {
      channel.holdHook();
      answered = true;
    }
    channel.announce(order);
    if (delayIsOver && !busy()) {
      channel.releaseHook();
    }
  }

  private static boolean busy() {
    for (Server server : SERVERS) {
      if (Task.ask("count " + server.name() + "'s requests in flight", server::busy)) {
        return true;
      }
    }
    return false;
  }

  private void noteConnections() {
    for (Server server : SERVERS) {
      Task.attempt(closing(server), () -> openAtLeaving.put(server, server.connections()));
    }
  }

  /**
   * A connection that has been open and unused all through the delay was never told to go, and its
   * next request would meet Sentinel's gate. A newer one is about to send its first, so it stays.
   */
  private void closeIdleConnections() {
    if (impaired) {
      return;
    }
    openAtLeaving.forEach(
        (server, connections) -> {
          for (Object connection : connections) {
            Task.attempt(closing(server), () -> server.closeIfIdle(connection));
          }
        });
    openAtLeaving.clear();
  }

  private static String closing(Server server) {
    return "close " + server.name() + "'s idle connections";
  }
}
