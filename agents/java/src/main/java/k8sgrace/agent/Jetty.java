package k8sgrace.agent;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;

/** Jetty 9.4 to 12. A connection is an EndPoint. */
final class Jetty implements Server {
  static final Jetty SERVER = new Jetty();

  final Noted connectors = new Noted();

  /** Each HttpConnection. */
  final Opened http1 = new Opened();

  /** Each HTTP2ServerConnection. */
  final Opened http2 = new Opened();

  /** It is given a Request from Jetty 12 on, and before that an HttpChannel. */
  static void arrived(Object given) throws Exception {
    if (Reflect.has(given, "getConnectionMetaData")) {
      Arrivals.request(
          Reflect.get(given, "getConnectionMetaData", "getConnection", "getEndPoint"),
          Reflect.get(given, "getHttpURI", "getPath"),
          Reflect.call(Reflect.get(given, "getHeaders"), "get", "user-agent"));
    } else {
      Object request = Reflect.get(given, "getRequest");
      Arrivals.request(
          Reflect.get(given, "getEndPoint"),
          Reflect.get(request, "getRequestURI"),
          Reflect.call(request, "getHeader", "user-agent"));
    }
  }

  /** The sender runs again for each piece of the body, when it is too late to say so. */
  static void retire(Object sender) throws Exception {
    Object connection = Reflect.read(sender, "this$0");
    Object generator = Reflect.get(connection, "getGenerator");
    if (Reflect.is(generator, "isIdle")
        && Reflect.number(Reflect.read(sender, "_info"), "getStatus") >= 200
        && !pipelined(connection)) {
      boolean wasPersistent = !Boolean.FALSE.equals(Reflect.read(generator, "_persistent"));
      sayClose(sender, wasPersistent);
      Reflect.call(generator, "setPersistent", false);
    }
  }

  private static void sayClose(Object sender, boolean wasPersistent) throws Exception {
    Object head = Reflect.read(sender, "_info");
    boolean since12 = Reflect.has(head, "getTrailersSupplier");
    Class<?> type = Reflect.beside(head, "org.eclipse.jetty.http.HttpFields");
    Object fields = Reflect.get(head, since12 ? "getHttpFields" : "getFields");
    if (type.isInterface()) { // From Jetty 10 on, a head cannot be changed.
      fields = Reflect.call(type, "build", fields);
    }
    Reflect.call(fields, "put", "Connection", "close");
    long length = Reflect.number(head, "getContentLength");
    if (wasPersistent
        && length < 0
        && !(Boolean) Reflect.read(sender, "_lastContent")
        && Reflect.call(fields, "get", "content-length") == null
        && Reflect.call(fields, "get", "transfer-encoding") == null) {
      // Jetty would mark the body's end by closing, and a caller could not tell if it were cut.
      Reflect.call(fields, "put", "Transfer-Encoding", "chunked");
    }
    if (type.isInterface()) {
      Object status = Reflect.get(head, "getStatus");
      Object reason = Reflect.get(head, "getReason");
      Object version = Reflect.get(head, "getHttpVersion");
      Object trailers = Reflect.get(head, since12 ? "getTrailersSupplier" : "getTrailerSupplier");
      Object changed =
          since12
              ? Reflect.create(head.getClass(), status, reason, version, fields, length, trailers)
              : Reflect.create(head.getClass(), version, status, reason, fields, length, trailers);
      Reflect.field(sender, "_info").set(sender, changed);
    }
  }

  private static boolean pipelined(Object connection) throws Exception {
    Object parser = Reflect.get(connection, "getParser");
    if (Reflect.is(parser, "isChunking") && !Reflect.is(parser, "isComplete")) {
      return false;
    }
    long owed =
        Reflect.number(parser, "getContentLength") - Reflect.number(parser, "getContentRead");
    return Unread.pipelined(
        Unread.inBuffer(requestBuffer(connection)) - Math.max(0, owed),
        Reflect.get(connection, "getEndPoint", "getTransport"));
  }

  private static Object requestBuffer(Object connection) throws Exception {
    try {
      return Reflect.read(connection, "_requestBuffer");
    } catch (NoSuchFieldException renamed) { // From Jetty 10 until early in 12.
      return Reflect.read(connection, "_retainableByteBuffer");
    }
  }

  @Override
  public String name() {
    return "Jetty";
  }

  @Override
  public List<Integer> ports() throws Exception {
    List<Integer> ports = new ArrayList<>();
    for (Object connector : connectors.all()) {
      if (Reflect.has(connector, "getLocalPort")) {
        ports.add((Integer) Reflect.get(connector, "getLocalPort"));
      }
    }
    return ports;
  }

  @Override
  public List<Connection> connections() throws Exception {
    List<Connection> connections = new ArrayList<>();
    for (Object own : inUse(http1)) {
      Connection connection = connection(own);
      connection.progress = Reflect.number(own, "getBytesIn");
      // After its last response Jetty reads on, and drops what comes, until the caller closes.
      if (!Reflect.is(own, "getParser", "isTerminated")) {
        connection.requests = inFlight(own) ? 1 : 0;
        connection.close = () -> closeIfIdle(own);
      }
      connections.add(connection);
    }
    for (Object own : inUse(http2)) {
      Connection connection = connection(own);
      Object session = Reflect.get(own, "getSession");
      connection.requests = Reflect.number(session, "getStreamCount");
      connection.progress = Reflect.number(session, "getLastRemoteStreamId");
      connection.tell = () -> goAway(session);
      connection.close = () -> Reflect.call(session, "close", 0, null, noCallback(session));
      connections.add(connection);
    }
    return connections;
  }

  @Override
  public List<Stream> streams() throws Exception {
    List<Stream> streams = JettyStreams.webSockets();
    for (Object own : inUse(http1)) {
      Object endPoint = Reflect.get(own, "getEndPoint");
      JettyStreams.addIfEvents(streams, endPoint, Reflect.get(own, "getHttpChannel"));
    }
    for (Object own : inUse(http2)) {
      for (Object stream : (Collection<?>) Reflect.get(own, "getSession", "getStreams")) {
        Object channel = Reflect.get(stream, "getAttachment");
        if (channel != null && Reflect.isA(channel, "HttpStreamOverHTTP2")) { // from Jetty 12
          channel = Reflect.read(channel, "_httpChannel");
        }
        JettyStreams.addIfEvents(streams, Reflect.get(own, "getEndPoint"), channel);
      }
    }
    return streams;
  }

  static Object noCallback(Object ofJetty) throws Exception {
    return Reflect.read(Reflect.beside(ofJetty, "org.eclipse.jetty.util.Callback"), "NOOP");
  }

  // Not the session's shutdown(), which refuses new streams as soon as it has none in flight.
  private static void goAway(Object session) throws Exception {
    Class<?> type = Reflect.beside(session, "org.eclipse.jetty.http2.frames.GoAwayFrame");
    Object frame = Reflect.create(type, Integer.MAX_VALUE, 0, null);
    Reflect.call(session, "control", null, noCallback(session), frame);
  }

  // An upgrade gives the end point another connection.
  private static List<Object> inUse(Opened opened) throws Exception {
    List<Object> found = new ArrayList<>();
    for (Object own : opened.all()) {
      Object endPoint = Reflect.get(own, "getEndPoint");
      if (Reflect.is(endPoint, "isOpen") && own.equals(Reflect.get(endPoint, "getConnection"))) {
        found.add(own);
      }
    }
    return found;
  }

  private static Connection connection(Object own) throws Exception {
    Object endPoint = Reflect.get(own, "getEndPoint");
    String address = Reflect.has(endPoint, "getLocalSocketAddress") ? "SocketAddress" : "Address";
    return new Connection(
        endPoint,
        Connection.portOf(Reflect.get(endPoint, "getLocal" + address)),
        Connection.portOf(Reflect.get(endPoint, "getRemote" + address)));
  }

  // The parser is reset only when the response is complete. A connection whose request waits for
  // a thread has parsed nothing yet, but no longer asks for input.
  private static boolean inFlight(Object own) throws Exception {
    Object endPoint = Reflect.get(own, "getEndPoint");
    return !Reflect.is(own, "getParser", "isStart")
        || !Reflect.is(own, "isFillInterested")
        || Reflect.has(endPoint, "getSslConnection")
            && Connection.shakesHands(Reflect.get(endPoint, "getSslConnection", "getSSLEngine"));
  }

  private static void closeIfIdle(Object own) throws Exception {
    if (!inFlight(own)) {
      Reflect.get(own, "getEndPoint", "close");
    }
  }
}
