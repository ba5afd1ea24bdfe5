package k8sgrace.agent;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;

/** What a Dubbo provider has registered, and the leaving of it. */
final class DubboRegistry {
  /** Each FrameworkModel that has exported a service. */
  static final Noted FRAMEWORKS = new Noted();

  /**
   * The registry pushes the change. A provider publishes once a second, and a consumer takes a
   * change from ZooKeeper at most every 5 s. A Nacos 1 client that misses a push asks every 10 s.
   */
  private static final int ZOOKEEPER_LAG = 10;

  private static final int OTHER_LAG = 15;

  private static volatile int lag;

  private DubboRegistry() {}

  /** The seconds that consumers need to learn that the app has left, or 0 if it was not listed. */
  static int lag() {
    return lag;
  }

  static void leave() {
    Task.inBackground("leave Dubbo's registry", null, DubboRegistry::stayOut);
  }

  /** Goes on until the JVM ends: an app that is still starting will register. */
  private static void stayOut() throws InterruptedException {
    while (true) {
      boolean out = true;
      for (Object framework : FRAMEWORKS.all()) {
        out &=
            Task.attempt("leave Dubbo's registry yet, and will try again", () -> leave(framework));
      }
      Thread.sleep(out ? 200 : 2000);
    }
  }

  private static void leave(Object framework) throws Exception {
    List<Object> entries = registered(framework);
    for (Object entry : entries) {
      list(framework, entry, false);
    }
    if (!entries.isEmpty()) {
      Log.once("left Dubbo's registry");
    }
  }

  // As Dubbo's own commands "online" and "offline" do, whose module an app may have left out.
  static void list(Object framework, Object entry, boolean listed) throws Exception {
    Thread.currentThread().setContextClassLoader(framework.getClass().getClassLoader());
    Object registryUrl = Reflect.get(entry, "getRegistryUrl");
    Object kind =
        Reflect.call(
            registryUrl, "getParameter", "registry", Reflect.get(registryUrl, "getProtocol"));
    lag = Math.max(lag, "zookeeper".equals(kind) ? ZOOKEEPER_LAG : OTHER_LAG);
    Object factories =
        Reflect.call(
            Reflect.get(registryUrl, "getOrDefaultApplicationModel"),
            "getExtensionLoader",
            Reflect.beside(framework, "org.apache.dubbo.registry.RegistryFactory"));
    Object registry =
        Reflect.call(Reflect.get(factories, "getAdaptiveExtension"), "getRegistry", registryUrl);
    Reflect.call(
        registry, listed ? "register" : "unregister", Reflect.get(entry, "getProviderUrl"));
    Reflect.call(entry, "setRegistered", listed);
  }

  static List<Object> registered(Object framework) throws Exception {
    List<Object> entries = new ArrayList<>();
    Object providers = Reflect.get(framework, "getServiceRepository", "allProviderModels");
    for (Object provider : (Collection<?>) providers) {
      for (Object entry : ((Collection<?>) Reflect.get(provider, "getStatedUrl")).toArray()) {
        if (Reflect.is(entry, "isRegistered")) {
          entries.add(entry);
        }
      }
    }
    return entries;
  }
}
