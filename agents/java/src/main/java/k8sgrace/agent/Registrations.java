package k8sgrace.agent;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;

/** What the app has registered through Spring Cloud, and the leaving of it. */
final class Registrations {
  private static final Map<List<Object>, Runnable> DEPARTURES = new HashMap<>();
  private static final AtomicInteger LAG = new AtomicInteger();
  private static boolean left;

  private Registrations() {}

  static void add(Object registry, Object registration) throws Exception {
    Registry kind = Registry.of(registry);
    if (!kind.lists(registration)) {
      return;
    }
    List<Object> key = key(registry, registration);
    Runnable departure =
        kind.staysListed(registry)
            ? () -> Log.once("this app stays listed in " + kind.title + ", as it is configured to")
            : () -> depart(kind, registry, registration);
    synchronized (DEPARTURES) {
      DEPARTURES.put(key, departure);
      if (left) { // The registration was under way when the order came.
        departure.run();
      }
    }
  }

  static void remove(Object registry, Object registration) throws Exception {
    List<Object> key = key(registry, registration);
    synchronized (DEPARTURES) {
      DEPARTURES.remove(key);
    }
  }

  static boolean gone(Object registry, Object registration) throws Exception {
    List<Object> key = key(registry, registration);
    synchronized (DEPARTURES) {
      return !DEPARTURES.containsKey(key);
    }
  }

  /** The seconds that callers need to learn that the app has left, or 0 if it has left nothing. */
  static int lag() {
    return LAG.get();
  }

  static void leave() {
    synchronized (DEPARTURES) {
      left = true;
      DEPARTURES.values().forEach(Runnable::run);
    }
  }

  // Not the object itself: for the management port, Spring makes a new one each time.
  private static List<Object> key(Object registry, Object registration) throws Exception {
    return Arrays.asList(
        registry,
        Reflect.get(registration, "getServiceId"),
        Reflect.get(registration, "getInstanceId"),
        Reflect.get(registration, "getPort"));
  }

  // Not AutoServiceRegistration.stop(): that also closes the client, which the app's calls need.
  private static void depart(Registry kind, Object registry, Object registration) {
    LAG.accumulateAndGet(kind.lag, Math::max);
    Task deregister =
        () -> {
          Reflect.call(registry, "deregister", registration);
          kind.confirm(registry, registration);
        };
    Task.inBackground(
        "leave " + kind.title,
        registry.getClass().getClassLoader(),
        () -> {
          long pause = 500;
          while (!Task.attempt("leave " + kind.title + " yet, and will try again", deregister)) {
            Thread.sleep(pause);
            pause = Math.min(2 * pause, 5000); // The app's client logs each failure at length.
          }
          Log.line("left " + kind.title);
          kind.afterLeaving(registry);
        });
  }
}
