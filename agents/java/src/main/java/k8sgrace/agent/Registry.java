package k8sgrace.agent;

import java.io.IOException;

/** What differs among Spring Cloud's registries. */
enum Registry {
  /** The lag is the server's cache 30, the client's fetch 30, and LoadBalancer's cache 35. */
  EUREKA("Eureka", 95) {
    /** Spring also "registers" an app that only looks others up. */
    @Override
    boolean lists(Object registration) throws Exception {
      return Reflect.is(
          registration, "getEurekaClient", "getEurekaClientConfig", "shouldRegisterWithEureka");
    }

    /** Spring only sets the instance's status. The client may take 30 s to send that. */
    @Override
    void confirm(Object registry, Object registration, String verb) throws Exception {
      if (!Reflect.is(registration, "getEurekaClient", "register")) {
        throw new IOException("the server did not take the instance's status");
      }
    }
  },

  NACOS("Nacos", 45) {
    /** Spring logs a failure and returns as if there were none. */
    @Override
    void confirm(Object registry, Object registration, String verb) throws Exception {
      Object settings = Reflect.read(registry, "nacosDiscoveryProperties");
      Reflect.call(
          Reflect.has(registry, "namingService") // A field, up to Spring Cloud Alibaba 2.2.1.
              ? Reflect.get(registry, "namingService")
              : Reflect.read(registry, "namingService"),
          verb + "Instance",
          Reflect.get(registration, "getServiceId"),
          Reflect.get(settings, "getGroup"),
          Reflect.call(registry, "getNacosInstanceFromRegistration", registration));
    }

    /** Newer starters deregister at SIGTERM, and then sleep. That sleep runs from now on. */
    @Override
    void afterLeaving(Object registry) throws Exception {
      Object settings = Reflect.read(registry, "nacosDiscoveryProperties");
      if (Reflect.has(settings, "setGracefulShutdownWaitTime")) {
        long left = Reflect.number(settings, "getGracefulShutdownWaitTime");
        while (left > 0) {
          Thread.sleep(100);
          left = Math.max(0, left - 100);
          Reflect.call(settings, "setGracefulShutdownWaitTime", (int) left);
        }
      }
    }
  },

  CONSUL("Consul", 35) {
    /** With fail-fast off, Spring logs a failure and returns as if there were none. */
    @Override
    void register(Object registry, Object registration) throws Exception {
      Object settings = Reflect.read(registry, "properties");
      synchronized (settings) {
        boolean own = Reflect.is(settings, "isFailFast");
        Reflect.call(settings, "setFailFast", true);
        try {
          super.register(registry, registration);
        } finally {
          Reflect.call(settings, "setFailFast", own);
        }
      }
    }

    /** A Consul that has restarted, or that never took the entry, answers with an error. */
    @Override
    void deregister(Object registry, Object registration) throws Exception {
      try {
        super.deregister(registry, registration);
      } catch (Exception error) {
        if (!String.valueOf(error).contains("Unknown service")) {
          throw error;
        }
      }
    }

    /** Pods that share a Consul agent may share one entry, which the next Pod still needs. */
    @Override
    boolean staysListed(Object registry) throws Exception {
      return !Reflect.is(Reflect.read(registry, "properties"), "isDeregister");
    }
  },

  ZOOKEEPER("ZooKeeper", 35);

  final String title;

  /** How many seconds callers with default settings go on using an instance that has left. */
  final int lag;

  Registry(String title, int lag) {
    this.title = title;
    this.lag = lag;
  }

  /** The kind of a ServiceRegistry, which may be the app's own subclass. */
  static Registry of(Object registry) {
    for (Class<?> type = registry.getClass(); type != null; type = type.getSuperclass()) {
      for (Registry kind : values()) {
        if (type.getSimpleName().equalsIgnoreCase(kind.title + "ServiceRegistry")) {
          return kind;
        }
      }
    }
    throw new IllegalArgumentException(registry.getClass().getName());
  }

  boolean lists(Object registration) throws Exception {
    return true;
  }

  /** Whether the app is configured to keep its entry when it stops. */
  boolean staysListed(Object registry) throws Exception {
    return false;
  }

  void afterLeaving(Object registry) throws Exception {
    // Most have nothing more to do.
  }

  /** Returns once the server knows, or throws. */
  void register(Object registry, Object registration) throws Exception {
    Reflect.call(registry, "register", registration);
    confirm(registry, registration, "register");
  }

  void deregister(Object registry, Object registration) throws Exception {
    Reflect.call(registry, "deregister", registration);
    confirm(registry, registration, "deregister");
  }

  /** After Spring's method of that name. */
  void confirm(Object registry, Object registration, String verb) throws Exception {
    // Consul's and ZooKeeper's throw if they fail.
  }
}
