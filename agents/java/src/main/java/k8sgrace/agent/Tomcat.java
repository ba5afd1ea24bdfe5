package k8sgrace.agent;

import java.io.IOException;
import java.nio.channels.SelectionKey;
import java.util.ArrayList;
import java.util.Collection;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.Lock;

/** Tomcat 9 and later. A connection is a SocketWrapperBase. */
final class Tomcat implements Server {
  static final Tomcat SERVER = new Tomcat();

  final Noted protocols = new Noted();
  final Noted processors = new Noted();
  final Noted http2Handlers = new Noted();
  final Noted webSocketHandlers = new Noted();

  static void arrived(Object processorOrHandler, Object request) throws Exception {
    // In some versions, asking the URI itself for its text changes how Tomcat then decodes it.
    Arrivals.request(
        Reflect.read(processorOrHandler, "socketWrapper"),
        Reflect.get(request, "requestURI", "getByteChunk"),
        Reflect.call(request, "getHeader", "user-agent"));
  }

  static void retire(Object processor) throws Exception {
    Object response = Reflect.read(processor, "response");
    if (Reflect.number(response, "getStatus") >= 200 && !pipelined(processor)) {
      Reflect.field(processor, "keepAlive").setBoolean(processor, false);
      Object headers = Reflect.get(response, "getMimeHeaders");
      Reflect.call(headers, "removeHeader", "Connection"); // Tomcat adds its own beside the app's.
      Reflect.call(headers, "removeHeader", "Keep-Alive");
    }
  }

  /** After an async response, Tomcat reads the rest of an upload only if it keeps the socket. */
  static void finishUpload(Object processor) throws Exception {
    if (!(Boolean) Reflect.read(processor, "keepAlive")) {
      Reflect.call(processor, "endRequest");
    }
  }

  private static boolean pipelined(Object processor) throws Exception {
    Object input = Reflect.read(processor, "inputBuffer");
    long surplus = Unread.inBuffer(Reflect.get(input, "getByteBuffer"));
    for (int i = 0; i <= (Integer) Reflect.read(input, "lastActiveFilter"); i++) {
      Object filter = ((Object[]) Reflect.read(input, "activeFilters"))[i];
      if (Reflect.isA(filter, "IdentityInputFilter")) {
        surplus -= (Long) Reflect.read(filter, "remaining"); // negative if it has read too far
      } else if (Reflect.isA(filter, "ChunkedInputFilter")) {
        if (!Reflect.is(filter, "isFinished")) {
          return false;
        }
        surplus += Unread.inBuffer(Reflect.read(filter, "readChunk"));
      }
    }
    Object socket = Reflect.get(Reflect.read(processor, "socketWrapper"), "getSocket");
    boolean hasChannel = socket != null && Reflect.has(socket, "getIOChannel");
    return Unread.pipelined(surplus, hasChannel ? Reflect.get(socket, "getIOChannel") : null);
  }

  @Override
  public String name() {
    return "Tomcat";
  }

  @Override
  public List<Integer> ports() throws Exception {
    List<Integer> ports = new ArrayList<>();
    for (Object protocol : protocols.all()) {
      ports.add((Integer) Reflect.get(protocol, "getLocalPort"));
    }
    return ports;
  }

  @Override
  public List<Connection> connections() throws Exception {
    Map<Object, Object> working = bySocket(processors);
    Map<Object, Object> http2 = bySocket(http2Handlers);
    Map<Object, Object> webSockets = bySocket(webSocketHandlers);
    List<Connection> connections = new ArrayList<>();
    for (Object protocol : protocols.all()) {
      int port = (Integer) Reflect.get(protocol, "getLocalPort");
      for (Object socket : (Collection<?>) Reflect.get(protocol, "getEndpoint", "getConnections")) {
        if (Reflect.is(socket, "isClosed") || webSockets.containsKey(socket)) {
          continue;
        }
        Connection connection =
            new Connection(socket, port, (Integer) Reflect.get(socket, "getRemotePort"));
        if (http2.containsKey(socket)) {
          describeHttp2(connection, http2.get(socket));
        } else {
          // A processor is bound to a socket from a request's first byte to its last.
          connection.requests =
              working.containsKey(socket) || waitsForThread(socket) || shakesHands(socket) ? 1 : 0;
          connection.close = () -> closeIfIdle(socket);
        }
        connections.add(connection);
      }
    }
    return connections;
  }

  @Override
  public List<Stream> streams() throws Exception {
    List<Stream> streams = new ArrayList<>();
    for (Map.Entry<Object, Object> bound : bySocket(processors).entrySet()) {
      TomcatStreams.addIfEvents(streams, bound.getKey(), Reflect.read(bound.getValue(), "request"));
    }
    for (Map.Entry<Object, Object> bound : bySocket(http2Handlers).entrySet()) {
      for (Object stream : ((Map<?, ?>) Reflect.read(bound.getValue(), "streams")).values()) {
        if (Reflect.isA(stream, "Stream") && Reflect.is(stream, "isActive")) {
          TomcatStreams.addIfEvents(
              streams, bound.getKey(), Reflect.get(stream, "getCoyoteRequest"));
        }
      }
    }
    for (Object handler : bySocket(webSocketHandlers).values()) {
      streams.add(TomcatStreams.webSocket(Reflect.read(handler, "wsSession")));
    }
    return streams;
  }

  private static Map<Object, Object> bySocket(Noted owners) throws Exception {
    Map<Object, Object> found = new IdentityHashMap<>();
    for (Object owner : owners.all()) {
      Object socket = Reflect.read(owner, "socketWrapper");
      if (socket != null && !Reflect.is(socket, "isClosed")) {
        found.put(socket, owner);
      }
    }
    return found;
  }

  // Not the handler's pause(), after which Tomcat refuses any stream that comes a round trip later.
  private static void describeHttp2(Connection connection, Object handler) throws Exception {
    Number active = (Number) Reflect.read(handler, "activeRemoteStreamCount");
    connection.requests = Math.max(active.longValue(), waitsForThread(connection.key) ? 1 : 0);
    connection.progress = (Integer) Reflect.read(handler, "maxProcessedStreamId");
    connection.tell =
        () -> {
          try {
            Reflect.call(handler, "writeGoAwayFrame", Integer.MAX_VALUE, 0L, null);
          } catch (IOException ignored) {
            // The caller has gone already.
          }
        };
    connection.close =
        () -> {
          if (active.intValue() == 0 && !waitsForThread(connection.key)) {
            Reflect.call(handler, "closeConnection", (Object) null);
          }
        };
  }

  // Such a socket has no processor yet, but has left the poller. Only the NIO connector shows that.
  private static boolean waitsForThread(Object socket) throws Exception {
    return Reflect.has(socket, "interestOps")
        && (Integer) Reflect.get(socket, "interestOps") != SelectionKey.OP_READ;
  }

  private static boolean shakesHands(Object socket) throws Exception {
    Object channel = Reflect.get(socket, "getSocket");
    return Reflect.has(channel, "getSslEngine")
        && !Reflect.is(channel, "isHandshakeComplete")
        && Reflect.get(channel, "getSslEngine") != null;
  }

  private static void closeIfIdle(Object socket) throws Exception {
    if (!Reflect.has(socket, "getLock")) { // Up to 9.0.73, a worker holds the socket's monitor.
      synchronized (socket) {
        closeIfUnused(socket);
      }
      return;
    }
    Lock working = (Lock) Reflect.get(socket, "getLock");
    if (working.tryLock()) {
      try {
        closeIfUnused(socket);
      } finally {
        working.unlock();
      }
    }
  }

  // A socket that was upgraded to some other protocol keeps its processor, and so stays.
  private static void closeIfUnused(Object socket) throws Exception {
    if (Reflect.get(socket, "getCurrentProcessor") == null && !waitsForThread(socket)) {
      Reflect.call(socket, "close");
    }
  }
}
