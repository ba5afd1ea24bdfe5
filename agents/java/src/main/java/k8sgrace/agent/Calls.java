package k8sgrace.agent;

/**
 * What the changed classes call, on the app's threads. While the app serves, a request costs one
 * read of a volatile. No failure of the agent gets out.
 */
public final class Calls {
  private static final Tomcat TOMCAT = new Tomcat();
  private static final Netty NETTY = new Netty();
  private static final Jetty JETTY = new Jetty();

  private Calls() {}

  public static void tomcatCreated(Object protocol) {
    TOMCAT.protocols.add(protocol);
    Watcher.watch(TOMCAT);
  }

  public static void tomcatProcessorCreated(Object processor) {
    TOMCAT.processors.add(processor);
  }

  public static void tomcatResponds(Object processor) {
    if (Watcher.leaving) {
      retire(TOMCAT, () -> Tomcat.retire(processor));
    }
  }

  public static void nettyCreated() {
    Watcher.watch(NETTY);
  }

  public static void nettyConnected(Object context) {
    NETTY.contexts.add(context);
  }

  public static void nettyWrites(Object message) {
    if (Watcher.leaving) {
      retire(NETTY, () -> Netty.retire(message));
    }
  }

  public static void jettyCreated() {
    Watcher.watch(JETTY);
  }

  public static void jettyConnected(Object connection) {
    JETTY.connections.add(connection);
  }

  public static void jettyResponds(Object generator, Object response) {
    if (Watcher.leaving) {
      retire(JETTY, () -> Jetty.retire(generator, response));
    }
  }

  public static void springRefreshed(Object context) {
    Readiness.CONTEXTS.add(context);
    Watcher.start();
  }

  public static boolean vetoRegister() {
    return Watcher.leaving;
  }

  public static void registered(Object registry, Object registration) {
    Task.attempt("follow the app's registry", () -> Registrations.add(registry, registration));
    Watcher.start();
  }

  /** Spring deregisters at shutdown, and Consul answers a second time with an error. */
  public static boolean vetoDeregister(Object registry, Object registration) {
    return Watcher.leaving
        && Task.ask("follow the app's registry", () -> Registrations.gone(registry, registration));
  }

  public static void deregistered(Object registry, Object registration) {
    Task.attempt("follow the app's registry", () -> Registrations.remove(registry, registration));
  }

  /** Eureka's health-check handler would set the instance UP again. */
  public static boolean vetoEurekaStatus(Object status) {
    return Watcher.leaving && !"DOWN".equals(String.valueOf(status));
  }

  /** Throws Sentinel's own BlockException, as the method that calls it does. */
  public static void sentinelEnters(Object context, Object resource) throws Exception {
    if (Watcher.draining) {
      Sentinel.refuseInbound(context, resource);
    }
  }

  private static void retire(Server server, Task task) {
    if (!Task.attempt("retire " + server.name() + "'s connections", task)) {
      Watcher.impaired = true;
    }
  }
}
