package k8sgrace.agent;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.StringJoiner;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArraySet;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import k8sgrace.agent.Channel.Order;

/** The thread that follows the hook's orders. It runs none of the app's code, which may block. */
final class Watcher {
  // Each stays true once it is: the container is about to end.
  static volatile boolean leaving;
  static volatile boolean draining;

  /** Callers are asked to go, because the app is leaving or is "down". */
  static volatile boolean retiring;

  /** Part of a server may be hidden from the agent, so what looks unused may be in use. */
  static volatile boolean impaired;

  /** Failures that are worth a line only once this JVM turns out to be the app. */
  static final Map<String, Throwable> COMPLAINTS = new ConcurrentHashMap<>();

  private static final long LONGEST_PAUSE = TimeUnit.SECONDS.toNanos(1);
  private static final AtomicBoolean STARTED = new AtomicBoolean();
  private static final Set<Server> SERVERS = new CopyOnWriteArraySet<>();

  private final Channel channel =
      Settings.DIRECTORY.isEmpty() ? null : new Channel(Settings.DIRECTORY);
  private final Drain drain = new Drain();
  private Drain whileDown;
  private String lastState;
  private long nextLook = System.nanoTime();

  private Watcher() {}

  static void watch(Server server) {
    SERVERS.add(server);
    start();
  }

  /** Whether this kind of server runs here, and tells its callers to go. */
  static boolean tells(Server server) {
    return SERVERS.contains(server) && !impaired;
  }

  static boolean runsAnyOf(Server... servers) {
    return !Collections.disjoint(SERVERS, Arrays.asList(servers));
  }

  static void start() {
    if (STARTED.compareAndSet(false, true)) {
      try {
        // With a web app's class loader, the thread would keep an undeployed app in memory.
        Task.daemon("follow the hook", null, Watcher::run).start();
      } catch (Throwable error) {
        turnOff(error);
      }
    }
  }

  static synchronized void retireIfDue() {
    retiring = leaving || Exposure.down;
  }

  static void turnOff(Throwable cause) {
    STARTED.set(true);
    Log.line("the agent is off: " + cause);
  }

  private static void run() {
    try {
      Watcher watcher = new Watcher();
      while (true) {
        Thread.sleep(leaving ? 20 : 100);
        Order order = watcher.channel == null ? null : watcher.channel.next();
        if (order != null) {
          watcher.follow(order);
        } else if (!leaving) {
          watcher.followOperator();
        }
      }
    } catch (Throwable error) {
      turnOff(error);
    }
  }

  /** HTTP/2 has no header that retires a connection, so "down" needs looks too. */
  private void followOperator() {
    long began = System.nanoTime();
    if (!retiring) {
      whileDown = null;
    } else if (began - nextLook >= 0) {
      if (whileDown == null) {
        whileDown = new Drain();
      }
      List<Server> servers = new ArrayList<>(SERVERS);
      servers.remove(Dubbo.SERVER); // Its word to a caller could not be taken back by "on".
      whileDown.look(servers);
      nextLook = afterAPause(began);
    }
  }

  /** The app still serves, so looks take a twentieth of a core at most. */
  private static long afterAPause(long began) {
    long now = System.nanoTime();
    return now + Math.min(20 * (now - began), LONGEST_PAUSE);
  }

  private void follow(Order order) {
    if (!leaving) {
      begin(order);
    }
    long began = System.nanoTime();
    boolean isLeaving = "leaving".equals(order.state);
    boolean news = !order.state.equals(lastState);
    lastState = order.state;
    if (!isLeaving && !draining) {
      Sentinel.drainBegan = began;
      draining = true;
    }
    if (!"stopped".equals(order.state) && (news || began - nextLook >= 0)) {
      drain.look(SERVERS);
      if (isLeaving) {
        nextLook = afterAPause(began);
      } else { // With nothing busy, the hook is about to say its last word.
        nextLook =
            System.nanoTime() + (drain.busy == 0 ? TimeUnit.MILLISECONDS.toNanos(Drain.IDLE) : 0);
      }
    }
    answer(order);
  }

  private void begin(Order order) {
    leaving = true;
    retireIfDue();
    if ("leaving".equals(order.state)) {
      answer(order); // At once: on a starved JVM, the first look can outlast a short delay.
    }
    COMPLAINTS.forEach(Log::failed);
    Registrations.leave();
    DubboRegistry.leave();
    Task.inBackground("turn Spring's readiness to refusing", null, Readiness::refuse);
  }

  private void answer(Order order) {
    int lag = Math.max(Registrations.lag(), DubboRegistry.lag());
    if (SERVERS.isEmpty()) {
      Log.once(
          "this app's server is not Tomcat, Reactor Netty, Jetty, gRPC or Dubbo. Its connections"
              + " are not retired; it only refuses readiness and leaves its registry");
      if (lag == 0) {
        return;
      }
    }
    try {
      channel.report(
          String.join(" ", "state=" + order.state, "ports=" + ports(), "busy=" + drain.busy)
              + (drain.keptOpen > 0 ? " open=" + drain.keptOpen : "")
              + (lag > 0 ? " lag=" + lag : ""));
      channel.announce(order);
    } catch (Exception error) {
      Log.failed("answer the hook", error);
    }
  }

  /** Those whose work is counted. */
  private String ports() {
    StringJoiner ports = new StringJoiner(",");
    for (Server server : SERVERS) {
      try {
        for (int port : server.ports()) {
          if (port > 0 && !impaired && !drain.uncounted.contains(server)) {
            ports.add(String.valueOf(port));
          }
        }
      } catch (Exception error) {
        Log.failed("find " + server.name() + "'s ports", error);
      }
    }
    return ports.toString();
  }
}
