package k8sgrace.agent;

import java.util.concurrent.TimeUnit;

/**
 * Alibaba Sentinel's inbound gate. It blocks where a system rule with a QPS of 0 would, but is no
 * rule: so a reload cannot open it, nothing can store it, and it can spare requests in flight.
 */
final class Sentinel {
  private static final String SYSTEM = "com.alibaba.csp.sentinel.slots.system.";
  private static final String ADAPTER = "com.alibaba.csp.sentinel.adapter.";

  // Two of Sentinel's ResourceTypeConstants.
  private static final int WEB = 1;
  private static final int GATEWAY = 3;

  /** An RPC's caller may be told only as the drain begins, and its call may cross the notice. */
  private static final long CROSSING = TimeUnit.SECONDS.toNanos(1);

  /** By System.nanoTime. */
  static volatile long drainBegan;

  private Sentinel() {}

  static void refuseInbound(Object context, Object resource) throws Exception {
    Exception block;
    try {
      if (!"IN".equals(String.valueOf(Reflect.get(resource, "getEntryType")))
          || alreadyAdmitted(context)
          || !callerWasTold(resource)) {
        return;
      }
      ClassLoader loader = context.getClass().getClassLoader();
      block =
          Class.forName(SYSTEM + "SystemBlockException", true, loader)
              .asSubclass(Exception.class)
              .getConstructor(String.class, String.class)
              .newInstance(Reflect.get(resource, "getName"), "k8s-grace");
      // Sentinel 1.8.6 logs the id of a block's rule, and lets the call pass if there is no rule.
      Object rule =
          Class.forName(SYSTEM + "SystemRule", true, loader).getConstructor().newInstance();
      Reflect.field(block, "rule").set(block, rule);
    } catch (Throwable error) {
      Log.failed("close Sentinel's gate", error);
      return;
    }
    throw block;
  }

  /** Anything else that enters as inbound, such as a queue's message, has nowhere else to go. */
  private static boolean callerWasTold(Object resource) throws Exception {
    long type = Reflect.number(resource, "getResourceType");
    if (type == WEB || type == GATEWAY) {
      return Watcher.tells(Tomcat.SERVER)
          || Watcher.tells(Reactor.SERVER)
          || Watcher.tells(Jetty.SERVER);
    }
    if (System.nanoTime() - drainBegan < CROSSING) {
      return false;
    }
    // The type does not say which RPC it is, and gRPC's adapter gives none.
    for (StackTraceElement frame : new Throwable().getStackTrace()) {
      String caller = frame.getClassName();
      if (caller.startsWith(ADAPTER + "grpc.")) {
        return Watcher.tells(Grpc.SERVER);
      }
      if (caller.startsWith(ADAPTER + "dubbo")) {
        return Watcher.tells(Dubbo.SERVER) && Dubbo.SERVER.servesCurrentCall(resource);
      }
    }
    return false;
  }

  /** A request in flight enters again: at a nested resource, or when Spring MVC resumes it. */
  private static boolean alreadyAdmitted(Object context) throws Exception {
    if (Reflect.read(Reflect.get(context, "getCurEntry"), "parent") != null) {
      return true;
    }
    Class<?> holder =
        Reflect.optional(
            "org.springframework.web.context.request.RequestContextHolder",
            Thread.currentThread().getContextClassLoader());
    Object servlet = holder == null ? null : Reflect.get(holder, "getRequestAttributes");
    return servlet != null
        && !"REQUEST"
            .equals(String.valueOf(Reflect.get(servlet, "getRequest", "getDispatcherType")));
  }
}
