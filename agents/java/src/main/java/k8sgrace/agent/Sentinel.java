package k8sgrace.agent;

/**
 * Alibaba Sentinel's inbound gate. It blocks where a system rule with a QPS of 0 would, but is no
 * rule: so a reload cannot open it, nothing can store it, and it can spare requests in flight.
 */
final class Sentinel {
  private static final String SYSTEM = "com.alibaba.csp.sentinel.slots.system.";

  private Sentinel() {}

  static void refuseInbound(Object context, Object resource) throws Exception {
    Exception block;
    try {
      if (!"IN".equals(String.valueOf(Reflect.get(resource, "getEntryType")))
          || alreadyAdmitted(context)) {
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
