package k8sgrace.agent;

import static k8sgrace.agent.Point.Place.ENTRY;
import static k8sgrace.agent.Point.Place.RETURN;
import static k8sgrace.agent.Point.Place.VETO;

import java.lang.instrument.ClassFileTransformer;
import java.security.ProtectionDomain;
import java.util.HashMap;
import java.util.Map;

/** The table of what is changed. For any other class that the JVM loads, one lookup in it. */
final class Transformer implements ClassFileTransformer {
  private final Map<String, Point[]> points = new HashMap<>();

  Transformer() {
    add(
        "org/apache/coyote/http11/AbstractHttp11Protocol",
        new Point(RETURN, "<init>(", "tomcatCreated", 0));
    add(
        "org/apache/coyote/http11/Http11Processor",
        new Point(RETURN, "<init>(", "tomcatProcessorCreated", 0),
        new Point(ENTRY, "prepareResponse()", "tomcatResponds", 0));

    add("reactor/netty/http/server/HttpServerBind", new Point(RETURN, "<init>(", "nettyCreated"));
    add(
        "reactor/netty/http/server/HttpTrafficHandler",
        new Point(ENTRY, "handlerAdded(L", "nettyConnected", 1),
        new Point(ENTRY, "write(Lio/netty/channel/ChannelHandlerContext;Ljava/", "nettyWrites", 2));

    add(
        "org/eclipse/jetty/server/HttpConnectionFactory",
        new Point(RETURN, "<init>(", "jettyCreated"));
    Point connected = new Point(ENTRY, "onOpen()", "jettyConnected", 0);
    add("org/eclipse/jetty/server/HttpConnection", connected);
    add("org/eclipse/jetty/server/internal/HttpConnection", connected); // from Jetty 12
    add(
        "org/eclipse/jetty/http/HttpGenerator",
        new Point(ENTRY, "generateResponse(L", "jettyResponds", 0, 1));

    add(
        "org/springframework/context/support/AbstractApplicationContext",
        new Point(ENTRY, "finishRefresh()", "springRefreshed", 0));

    Point[] registry = {
      new Point(VETO, "register(L", "vetoRegister"),
      new Point(RETURN, "register(L", "registered", 0, 1),
      new Point(VETO, "deregister(L", "vetoDeregister", 0, 1),
      new Point(RETURN, "deregister(L", "deregistered", 0, 1)
    };
    add("org/springframework/cloud/netflix/eureka/serviceregistry/EurekaServiceRegistry", registry);
    add("org/springframework/cloud/consul/serviceregistry/ConsulServiceRegistry", registry);
    add("org/springframework/cloud/zookeeper/serviceregistry/ZookeeperServiceRegistry", registry);
    add("com/alibaba/cloud/nacos/registry/NacosServiceRegistry", registry);
    add(
        "com/netflix/appinfo/ApplicationInfoManager",
        new Point(VETO, "setInstanceStatus(L", "vetoEurekaStatus", 1));

    add(
        "com/alibaba/csp/sentinel/slots/system/SystemSlot",
        new Point(
            ENTRY, "entry(Lcom/alibaba/csp/sentinel/context/Context;L", "sentinelEnters", 1, 2));
  }

  private void add(String className, Point... inClass) {
    points.put(className, inClass);
  }

  @Override
  public byte[] transform(
      ClassLoader loader, String name, Class<?> redefined, ProtectionDomain domain, byte[] bytes) {
    Point[] inClass = points.get(name);
    if (inClass == null) {
      return null;
    }
    try {
      // Under OSGi and its like, the added call would throw NoClassDefFoundError in the app.
      if (!Calls.class.equals(Reflect.optional(Calls.class.getName(), loader))) {
        Log.once("a class loader of this app cannot see the agent; its classes stay as they were");
        return null;
      }
      return Injector.inject(bytes, inClass);
    } catch (Throwable error) {
      Watcher.impaired = true;
      Log.failed("adapt " + name.replace('/', '.') + ", which is left as it was", error);
      return null;
    }
  }
}
