package k8sgrace.agent;

import static k8sgrace.agent.Point.Place.ENTRY;
import static k8sgrace.agent.Point.Place.RESULT;
import static k8sgrace.agent.Point.Place.RETURN;
import static k8sgrace.agent.Point.Place.VETO;

import java.lang.instrument.ClassFileTransformer;
import java.security.ProtectionDomain;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;

/** The table of what is changed. For any other class that the JVM loads, one lookup in it. */
final class Transformer implements ClassFileTransformer {
  private static final String CONTEXT = "Lio/netty/channel/ChannelHandlerContext;";

  private final Map<String, Point[]> points = new HashMap<>();

  /** Classes that only a server loads. Where there is none, a failure is not worth a line. */
  private final Set<String> ofServers = new HashSet<>();

  Transformer() {
    addTomcat();
    addReactor();
    addJetty();
    addRpc();
    if (Settings.ROUTES) {
      addRoutes();
    }
    ofServers.addAll(points.keySet());
    addShared();
    addSpring();
    if (Settings.ROUTES || Settings.WARM_UP_BOUND > 0) {
      addStart();
    }
  }

  private void addRoutes() {
    add(
        "org/apache/catalina/connector/CoyoteAdapter",
        new Point(VETO, "service(Lorg/", "tomcatRoutes", 1, 2));
    add(
        "reactor/netty/http/server/HttpServer$HttpServerHandle",
        new Point(VETO, "onStateChange(L", "reactorRoutes", 1, 2));
    add("org/eclipse/jetty/server/Server", new Point(VETO, "handle(Lorg/", "jettyRoutes", 1, 2, 3));
  }

  private void addStart() {
    add(
        "org/springframework/boot/SpringApplication",
        new Point(ENTRY, "run([Ljava/lang/String;)", "springRuns", 0),
        new Point(RETURN, "run([Ljava/lang/String;)", "springRan", 0));
    add(
        "org/springframework/boot/availability/ApplicationAvailabilityBean",
        new Point(RESULT, "getState(Ljava/lang/Class;)", "springsState"));
    add("com/netflix/discovery/DiscoveryClient", new Point(VETO, "register()", "vetoEurekaEntry"));
    String dubbo = "org/apache/dubbo/registry/integration/RegistryProtocol";
    add(dubbo, new Point(RETURN, "export(L", "dubboRegistered"));
    add(
        dubbo + "$ExporterChangeableWrapper", // From Dubbo 3.2 it registers after the export.
        new Point(VETO, "register()", "vetoDubboRegister", 0).optional(),
        new Point(RETURN, "register()", "dubboRegistered").optional());
  }

  private void addTomcat() {
    add(
        "org/apache/coyote/http11/AbstractHttp11Protocol",
        new Point(RETURN, "<init>(", "tomcatCreated", 0));
    add(
        "org/apache/coyote/http11/Http11Processor",
        new Point(RETURN, "<init>(", "tomcatProcessorCreated", 0),
        new Point(ENTRY, "prepareRequest()", "tomcatReads", 0),
        new Point(ENTRY, "prepareResponse()", "tomcatResponds", 0),
        new Point(ENTRY, "dispatchEndRequest()", "tomcatEndsAsync", 0));
    add(
        "org/apache/coyote/http2/Http2UpgradeHandler",
        new Point(RETURN, "init(L", "tomcatHttp2Opened", 0),
        new Point(
            ENTRY,
            "processStreamOnContainerThread(Lorg/apache/coyote/http2/Stream;)",
            "tomcatHttp2Reads",
            0,
            1));
    add(
        "org/apache/coyote/Response",
        new Point(ENTRY, "doWrite(Ljava/nio/", "tomcatWrites", 0),
        new Point(RETURN, "doWrite(Ljava/nio/", "tomcatDone", 0),
        new Point(ENTRY, "action(L", "tomcatActs", 0),
        new Point(RETURN, "action(L", "tomcatDone", 0),
        new Point(ENTRY, "recycle()", "tomcatRecycles", 0),
        new Point(RETURN, "recycle()", "tomcatRecycles", 0));
    add(
        "org/apache/tomcat/websocket/server/WsHttpUpgradeHandler",
        new Point(RETURN, "init(L", "tomcatWebSocketOpened", 0));
  }

  private void addReactor() {
    add(
        "reactor/netty/transport/ServerTransport$DisposableBind",
        new Point(ENTRY, "onNext(Lio/", "reactorBound", 0, 1));
    add(
        "reactor/netty/http/server/HttpTrafficHandler",
        new Point(ENTRY, "handlerAdded(L", "reactorConnected", 1),
        new Point(ENTRY, "channelRead(" + CONTEXT + "L", "reactorReads", 1, 2),
        new Point(ENTRY, "write(" + CONTEXT + "Ljava/", "reactorWrites", 1, 2));
    add(
        "reactor/netty/http/server/Http2StreamBridgeServerHandler",
        new Point(ENTRY, "handlerAdded(L", "reactorStreamOpened", 1));
    add(
        "reactor/netty/http/server/WebsocketServerOperations",
        new Point(RETURN, "<init>(", "reactorWebSocketOpened", 0));
  }

  // Jetty 12 moved some classes into packages named "internal".
  private void addJetty() {
    String jetty = "org/eclipse/jetty/";
    add(jetty + "server/AbstractConnector", new Point(RETURN, "doStart()", "jettyStarted", 0));
    add(jetty + "server/Server", new Point(ENTRY, "handle(Lorg/", "jettyHandles", 1));
    for (String folder : new String[] {"server/", "server/internal/"}) {
      add(jetty + folder + "HttpConnection", new Point(ENTRY, "onOpen()", "jettyConnected", 0));
      add(
          jetty + folder + "HttpConnection$SendCallback",
          new Point(ENTRY, "process()", "jettySends", 0));
      add(
          jetty + "http2/" + folder + "HTTP2ServerConnection",
          new Point(ENTRY, "onOpen()", "jettyHttp2Opened", 0));
    }
  }

  private void addRpc() {
    for (String netty : new String[] {"io/grpc/netty/", "io/grpc/netty/shaded/io/grpc/netty/"}) {
      add(netty + "NettyServer", new Point(RETURN, "start(L", "grpcStarted", 0));
    }
    add(
        "org/apache/dubbo/remoting/http12/netty4/h1/NettyHttp1Codec",
        new Point(ENTRY, "channelRead(" + CONTEXT + "L", "tripleReads", 1, 2),
        new Point(ENTRY, "doWriteHeader(" + CONTEXT, "tripleResponds", 1),
        new Point(ENTRY, "doWriteMessage(" + CONTEXT + "L", "tripleWrites", 1, 2));
  }

  /** Classes that clients load too. */
  private void addShared() {
    add(
        "io/netty/handler/codec/http/HttpResponseEncoder",
        new Point(ENTRY, "encodeInitialLine(Lio/netty/buffer/ByteBuf;L", "nettyEncodesHead", 2));
    add(
        "io/netty/handler/codec/http/websocketx/WebSocket08FrameEncoder",
        new Point(ENTRY, "encode(" + CONTEXT + "L", "nettyEncodesFrame", 1, 2));
    for (String shade : new String[] {"", "io/grpc/netty/shaded/"}) {
      String http2 = shade + "io/netty/handler/codec/http2/";
      String context = "L" + shade + CONTEXT.substring(1);
      add(
          http2 + "Http2ConnectionHandler",
          new Point(ENTRY, "handlerAdded(L", "nettyHttp2Opened", 1));
      add(
          http2 + "DefaultHttp2ConnectionDecoder$FrameReadListener",
          new Point(
              ENTRY,
              "onHeadersRead(" + context + "IL" + http2 + "Http2Headers;IS",
              "nettyHttp2Reads",
              1,
              3));
    }

    String webSocket = "org/eclipse/jetty/websocket/";
    Point opened = new Point(ENTRY, "onOpen()", "jettyWebSocketOpened", 0);
    add(webSocket + "core/WebSocketCoreSession", opened);
    add(webSocket + "core/internal/WebSocketCoreSession", opened); // in Jetty 10 and 11
    add(
        webSocket + "common/io/AbstractWebSocketConnection", // in Jetty 9
        new Point(ENTRY, "setSession(L", "jettyWebSocketOpened", 1));

    Point exports = new Point(ENTRY, "export(L", "dubboExports", 0, 1);
    add("org/apache/dubbo/rpc/protocol/dubbo/DubboProtocol", exports);
    add("org/apache/dubbo/rpc/protocol/tri/TripleProtocol", exports);
    String channel = "(Lorg/apache/dubbo/remoting/Channel;";
    add(
        "org/apache/dubbo/remoting/exchange/support/header/HeartbeatHandler",
        new Point(ENTRY, "connected" + channel, "dubboConnected", 1),
        new Point(ENTRY, "received" + channel + "L", "dubboReceives", 1, 2),
        new Point(ENTRY, "disconnected" + channel, "dubboDisconnected", 1));
    add(
        "org/apache/dubbo/remoting/transport/netty4/NettyChannel",
        new Point(ENTRY, "send(Ljava/lang/Object;Z", "dubboSends", 0, 1));
  }

  private void addSpring() {
    add(
        "org/springframework/context/support/AbstractApplicationContext",
        new Point(ENTRY, "finishRefresh()", "springRefreshed", 0));

    Point[] registry = {
      new Point(VETO, "register(L", "vetoRegister", 0, 1),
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
    Point[] earlier = points.getOrDefault(className, new Point[0]);
    Point[] all = Arrays.copyOf(earlier, earlier.length + inClass.length);
    System.arraycopy(inClass, 0, all, earlier.length, inClass.length);
    points.put(className, all);
  }

  boolean changes(Class<?> type) {
    return points.containsKey(type.getName().replace('.', '/'));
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
        if (ofServers.contains(name)) {
          Log.once(
              "a class loader of this app cannot see the agent; its classes stay as they were");
        }
        return null;
      }
      return Injector.inject(bytes, inClass);
    } catch (Throwable error) {
      String task = "adapt " + name.replace('/', '.') + ", which is left as it was";
      Watcher.impaired = true;
      if (ofServers.contains(name)) {
        Log.failed(task, error);
      } else {
        Watcher.COMPLAINTS.put(task, error);
      }
      return null;
    }
  }
}
