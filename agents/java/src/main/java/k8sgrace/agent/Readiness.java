package k8sgrace.agent;

import java.util.IdentityHashMap;
import java.util.Map;

/** Spring Boot's readiness state. */
final class Readiness {
  static final Noted CONTEXTS = new Noted();

  private static final String PACKAGE = "org.springframework.boot.availability.";

  private Readiness() {}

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
