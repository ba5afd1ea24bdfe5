package k8sgrace.agent;

import java.util.IdentityHashMap;
import java.util.Map;

/** Spring Boot's readiness state. */
final class Readiness {
  static final Noted CONTEXTS = new Noted();

  private static final String PACKAGE = "org.springframework.boot.availability.";

  private static volatile boolean hasWaited = Settings.REGISTRY_BOUND == 0;

  private Readiness() {}

  /**
   * The state as Actuator is to see it. It is worked out at each reading, since the kubelet asks
   * the moment that the warm-up ends. The app's own state stays, so "on" has nothing to restore.
   */
  static Object shown(Object state) throws Exception {
    boolean refuses =
        state instanceof Enum
            && "ACCEPTING_TRAFFIC".equals(((Enum<?>) state).name())
            && (Exposure.isOrderedOut() || waitsForRegistry() && !isAskedForRegistry());
    return refuses ? Reflect.call(state.getClass(), "valueOf", "REFUSING_TRAFFIC") : state;
  }

  /** Not before the warm-up has ended: it begins with the Pod's own probe, which may ask this. */
  private static boolean waitsForRegistry() {
    if (hasWaited || !Start.isWarmed()) {
      return false;
    }
    boolean awaited = Registrations.areAwaited();
    if (Start.isWarming() || awaited && Start.secondsSinceWarming() < Settings.REGISTRY_BOUND) {
      return awaited;
    }
    hasWaited = true;
    if (awaited) {
      Log.once(
          "no registry has confirmed within "
              + Settings.REGISTRY_BOUND
              + " s, so readiness passes");
    }
    return false;
  }

  /** These clients send the app's health as it registers, and would list it as failing. */
  private static boolean isAskedForRegistry() {
    for (StackTraceElement frame : new Throwable().getStackTrace()) {
      String caller = frame.getClassName();
      if (caller.startsWith("com.netflix.discovery.") || caller.endsWith("$ConsulHeartbeatTask")) {
        return true;
      }
    }
    return false;
  }

  /** Goes on until the JVM ends: an app that is still starting will declare itself ready. */
  static void refuse() throws InterruptedException {
    // Kept, because a context that is closing hands out no beans.
    Map<Object, Map<?, ?>> availabilities = new IdentityHashMap<>();
    while (true) {
      for (Object context : CONTEXTS.all()) {
        Task.attempt(
            "turn Spring's readiness to refusing", () -> refuseIn(context, availabilities));
      }
      Thread.sleep(50);
    }
  }

  private static void refuseIn(Object context, Map<Object, Map<?, ?>> availabilities)
      throws Exception {
    if (!Reflect.is(context, "isActive")) {
      return;
    }
    ClassLoader loader = (ClassLoader) Reflect.get(context, "getClassLoader");
    Thread.currentThread().setContextClassLoader(loader); // for the app's listeners
    if (!availabilities.containsKey(context)) {
      Class<?> type = Reflect.optional(PACKAGE + "ApplicationAvailability", loader);
      availabilities.put(
          context, type == null ? null : (Map<?, ?>) Reflect.call(context, "getBeansOfType", type));
    }
    Map<?, ?> beans = availabilities.get(context);
    if (beans == null) {
      return; // Spring without Boot
    }
    for (Object availability : beans.values()) {
      Enum<?> state = (Enum<?>) Reflect.get(availability, "getReadinessState");
      Object refusing = Reflect.call(state.getDeclaringClass(), "valueOf", "REFUSING_TRAFFIC");
      if (!state.equals(refusing)) {
        Class<?> event = Class.forName(PACKAGE + "AvailabilityChangeEvent", true, loader);
        Reflect.call(event, "publish", context, refusing);
      }
    }
  }
}
