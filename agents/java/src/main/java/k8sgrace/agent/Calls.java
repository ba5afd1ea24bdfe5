package k8sgrace.agent;

import java.io.IOException;

/**
 * What the changed classes call, on the app's threads. While the app serves, a request costs a few
 * reads of a volatile, and a Dubbo call is counted. No failure of the agent gets out.
 */
public final class Calls {
  private static final String NOTE_ARRIVALS = "note the requests that still arrive";
  private static final String COUNT_DUBBO = "count Dubbo's calls";
  private static final String FOLLOW_REGISTRY = "follow the app's registry";
  private static final String SERVE_ROUTES = "serve /ops/v1";

  private Calls() {}

  public static void tomcatCreated(Object protocol) {
    Tomcat.SERVER.protocols.add(protocol);
    Watcher.watch(Tomcat.SERVER);
  }

  public static void tomcatProcessorCreated(Object processor) {
    Tomcat.SERVER.processors.add(processor);
  }

  public static void tomcatReads(Object processor) {
    if (Watcher.retiring) {
      Task.attempt(
          NOTE_ARRIVALS, () -> Tomcat.arrived(processor, Reflect.read(processor, "request")));
    }
  }

  public static void tomcatResponds(Object processor) {
    if (Watcher.retiring) {
      retire(Tomcat.SERVER, () -> Tomcat.retire(processor));
    }
  }

  public static void tomcatEndsAsync(Object processor) {
    if (Watcher.retiring) {
      retire(Tomcat.SERVER, () -> Tomcat.finishUpload(processor));
    }
  }

  public static void tomcatHttp2Opened(Object handler) {
    Tomcat.SERVER.http2Handlers.add(handler);
  }

  public static void tomcatHttp2Reads(Object handler, Object stream) {
    if (Watcher.retiring) {
      Task.attempt(
          NOTE_ARRIVALS, () -> Tomcat.arrived(handler, Reflect.get(stream, "getCoyoteRequest")));
    }
  }

  public static void tomcatWebSocketOpened(Object handler) {
    Tomcat.SERVER.webSocketHandlers.add(handler);
  }

  /** Throws what the method that calls it throws when the client has gone. */
  public static void tomcatWrites(Object response) throws IOException {
    if (Watcher.leaving && !TomcatStreams.enter(response)) {
      throw TomcatStreams.disconnect();
    }
  }

  public static void tomcatActs(Object response) {
    if (Watcher.leaving) {
      TomcatStreams.enter(response);
    }
  }

  public static void tomcatDone(Object response) {
    if (Watcher.leaving) {
      TomcatStreams.exit(response);
    }
  }

  public static void tomcatRecycles(Object response) {
    if (Watcher.leaving) {
      TomcatStreams.forget(response);
    }
  }

  public static void reactorBound(Object binding, Object listener) {
    Task.attempt("follow Netty", () -> Reactor.SERVER.bound(binding, listener));
  }

  public static void reactorConnected(Object context) {
    Reactor.SERVER.contexts.add(context);
  }

  public static void reactorReads(Object context, Object message) {
    if (Watcher.retiring) {
      Task.attempt(NOTE_ARRIVALS, () -> Reactor.arrived(context, message));
    }
  }

  public static void reactorWrites(Object context, Object message) {
    if (Watcher.retiring) {
      retire(Reactor.SERVER, () -> Reactor.retire(context, message));
    }
  }

  public static void reactorStreamOpened(Object context) {
    ReactorStreams.HTTP2_STREAMS.add(context);
  }

  public static void reactorWebSocketOpened(Object operations) {
    ReactorStreams.WEB_SOCKETS.add(operations);
  }

  public static void nettyEncodesHead(Object response) {
    if (Watcher.retiring) {
      retire(Reactor.SERVER, () -> Reactor.encodes(response));
    }
  }

  public static void nettyEncodesFrame(Object context, Object frame) {
    if (Watcher.leaving) {
      Task.attempt("follow Netty's WebSockets", () -> ReactorStreams.frameSent(context, frame));
    }
  }

  public static void nettyHttp2Opened(Object context) {
    Netty.HTTP2.add(context);
  }

  public static void nettyHttp2Reads(Object context, Object headers) {
    if (Watcher.retiring) {
      Task.attempt(NOTE_ARRIVALS, () -> Netty.headersRead(context, headers));
    }
  }

  public static void jettyStarted(Object connector) {
    Jetty.SERVER.connectors.add(connector);
    Watcher.watch(Jetty.SERVER);
  }

  public static void jettyConnected(Object connection) {
    Jetty.SERVER.http1.add(connection);
  }

  public static void jettyHandles(Object request) {
    if (Watcher.retiring) {
      Task.attempt(NOTE_ARRIVALS, () -> Jetty.arrived(request));
    }
  }

  public static void jettySends(Object sender) {
    if (Watcher.retiring) {
      retire(Jetty.SERVER, () -> Jetty.retire(sender));
    }
  }

  public static void jettyHttp2Opened(Object connection) {
    Jetty.SERVER.http2.add(connection);
  }

  public static void jettyWebSocketOpened(Object session) {
    JettyStreams.WEB_SOCKETS.add(session);
  }

  public static void grpcStarted(Object server) {
    Grpc.SERVER.servers.add(server);
    Watcher.watch(Grpc.SERVER);
  }

  public static void dubboExports(Object protocol, Object invoker) {
    Task.attempt("follow Dubbo", () -> Dubbo.SERVER.exported(protocol, invoker));
  }

  public static void dubboConnected(Object channel) {
    Dubbo.SERVER.connected(channel);
  }

  public static void dubboReceives(Object channel, Object message) {
    essential(COUNT_DUBBO, () -> Dubbo.SERVER.received(channel, message));
  }

  public static void dubboSends(Object channel, Object message) {
    essential(COUNT_DUBBO, () -> Dubbo.SERVER.sends(channel, message));
  }

  public static void dubboDisconnected(Object channel) {
    Dubbo.SERVER.disconnected(channel);
  }

  public static void tripleReads(Object context, Object message) {
    essential(COUNT_DUBBO, () -> TripleHttp1.reads(context, message));
  }

  public static void tripleResponds(Object context) {
    if (Watcher.retiring) {
      retire(Dubbo.SERVER, () -> TripleHttp1.retire(context));
    }
  }

  public static void tripleWrites(Object context, Object message) {
    essential(COUNT_DUBBO, () -> TripleHttp1.writes(context, message));
  }

  /** A Spring app that serves nothing gets no thread. */
  public static void springRefreshed(Object context) {
    Readiness.CONTEXTS.add(context);
    if (Task.ask("follow Spring", () -> Reflect.has(context, "getWebServer"))) {
      Watcher.start();
    }
  }

  public static void springRuns(Object application) {
    Start.RUNS.put(application, Thread.currentThread());
  }

  public static void springRan(Object application) {
    Start.RUNS.remove(application);
    Task.attempt(SERVE_ROUTES, Routes::warnOfUnknownServer);
  }

  public static Object springsState(Object state) {
    try {
      return Readiness.shown(state);
    } catch (Throwable error) {
      Log.failed("hold Spring's readiness back", error);
      return state;
    }
  }

  /** If the agent fails here, the app registers as it would have. */
  public static boolean vetoRegister(Object registry, Object registration) {
    return !Listing.isOurCall()
        && Task.ask(FOLLOW_REGISTRY, () -> Registrations.putsOff(registry, registration));
  }

  public static void registered(Object registry, Object registration) {
    if (!Listing.isOurCall()) {
      Task.attempt(FOLLOW_REGISTRY, () -> Registrations.registered(registry, registration));
    }
    Watcher.start();
  }

  /** Spring deregisters at shutdown, and Consul answers a second time with an error. */
  public static boolean vetoDeregister(Object registry, Object registration) {
    return !Listing.isOurCall()
        && Task.ask(FOLLOW_REGISTRY, () -> Registrations.isGone(registry, registration));
  }

  public static void deregistered(Object registry, Object registration) {
    if (!Listing.isOurCall()) {
      Task.attempt(FOLLOW_REGISTRY, () -> Registrations.deregistered(registry, registration));
    }
  }

  /** Eureka's health-check handler would set the instance UP again. */
  public static boolean vetoEurekaStatus(Object status) {
    return Watcher.retiring && !"DOWN".equals(String.valueOf(status));
  }

  /** Eureka's client registers by itself, at its first heartbeat if not before. */
  public static boolean vetoEurekaEntry() {
    return Task.ask(FOLLOW_REGISTRY, Exposure::isHeldBack);
  }

  public static boolean vetoDubboRegister(Object exporter) {
    return !Listing.isOurCall()
        && Task.ask(FOLLOW_REGISTRY, () -> DubboListing.ONE.putsOff(exporter));
  }

  public static void dubboRegistered() {
    if (!Listing.isOurCall()) {
      Task.attempt(FOLLOW_REGISTRY, DubboListing.ONE::changed);
    }
  }

  /** These three are added only where the routes are on. True means that the agent has answered. */
  public static boolean tomcatRoutes(Object request, Object response) {
    return Task.ask(SERVE_ROUTES, () -> TomcatExchange.serve(request, response));
  }

  public static boolean reactorRoutes(Object connection, Object state) {
    return Task.ask(SERVE_ROUTES, () -> ReactorExchange.serve(connection, state));
  }

  public static boolean jettyRoutes(Object first, Object response, Object callback) {
    return Task.ask(SERVE_ROUTES, () -> JettyExchange.serve(first, response, callback));
  }

  /** Throws Sentinel's own BlockException, as the method that calls it does. */
  public static void sentinelEnters(Object context, Object resource) throws Exception {
    if (Watcher.draining) {
      Sentinel.refuseInbound(context, resource);
    }
  }

  private static void retire(Server server, Task task) {
    essential("retire " + server.name() + "'s connections", task);
  }

  private static void essential(String what, Task task) {
    if (!Task.attempt(what, task)) {
      Watcher.impaired = true;
    }
  }
}
