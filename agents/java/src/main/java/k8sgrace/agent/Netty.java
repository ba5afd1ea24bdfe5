package k8sgrace.agent;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import k8sgrace.agent.Connection.Notice;

/** What Reactor Netty, gRPC and Triple share: Netty's channels and its HTTP/2, shaded or not. */
final class Netty {
  /** The contexts of every Http2ConnectionHandler, the app's clients among them. */
  static final Noted HTTP2 = new Noted();

  private Netty() {}

  static void headersRead(Object context, Object headers) throws Exception {
    Object path = Reflect.get(headers, "path");
    if (path != null) { // Neither a response nor trailers.
      Object channel = Reflect.get(context, "channel");
      // gRPC's headers take a name only as an AsciiString.
      Object name = Reflect.has(path, "of") ? Reflect.call(path, "of", "user-agent") : "user-agent";
      Arrivals.request(channel, path, Reflect.call(headers, "get", name));
    }
  }

  /** Whether the handler of this context still serves its channel. An upgrade takes it out. */
  static boolean inUse(Object context) throws Exception {
    return !Reflect.is(context, "isRemoved") && Reflect.is(context, "channel", "isActive");
  }

  static Connection connection(Object channel) throws Exception {
    return new Connection(
        channel,
        Connection.portOf(Reflect.get(channel, "localAddress")),
        Connection.portOf(Reflect.get(channel, "remoteAddress")));
  }

  static boolean hasUnsent(Object channel) throws Exception {
    return Reflect.number(channel, "unsafe", "outboundBuffer", "totalPendingWriteBytes") > 0;
  }

  /** On the channel's own thread, nothing can begin between a look and what follows from it. */
  static boolean onItsThread(Object channel, Callable<Boolean> work) throws Exception {
    ExecutorService loop = (ExecutorService) Reflect.get(channel, "eventLoop");
    return loop.isShutdown() || loop.submit(work).get();
  }

  /** The HTTP/2 connections that were accepted on these ports. */
  static List<Connection> http2(Collection<Integer> ports, Notice notice) throws Exception {
    List<Connection> connections = new ArrayList<>();
    for (Object context : HTTP2.all()) {
      Object channel = Reflect.get(context, "channel");
      if (inUse(context) && Reflect.get(channel, "parent") != null) {
        Connection connection = connection(channel);
        if (ports.contains(connection.port)) {
          connection.requests = streams(context);
          connection.progress = lastStream(context);
          connection.notice = notice;
          connection.tell = () -> onItsThread(channel, () -> goAway(context, Integer.MAX_VALUE));
          connection.close = () -> onItsThread(channel, () -> closeIfIdle(context));
          connections.add(connection);
        }
      }
    }
    return connections;
  }

  private static long streams(Object context) throws Exception {
    long active = Reflect.number(context, "handler", "connection", "numActiveStreams");
    return active == 0 && hasUnsent(Reflect.get(context, "channel")) ? 1 : active;
  }

  private static int lastStream(Object context) throws Exception {
    return (Integer) Reflect.get(context, "handler", "connection", "remote", "lastStreamCreated");
  }

  // Not the servers' own graceful close, which refuses streams as soon as its ping is answered.
  private static boolean goAway(Object context, int lastStream) throws Exception {
    if (inUse(context)) {
      Object noReason = Reflect.call(Reflect.get(context, "alloc"), "buffer", 0);
      Object promise = Reflect.get(context, "newPromise");
      Object handler = Reflect.get(context, "handler");
      Reflect.call(handler, "goAway", context, lastStream, 0L, noReason, promise);
      Reflect.call(context, "flush");
    }
    return true;
  }

  private static boolean closeIfIdle(Object context) throws Exception {
    if (inUse(context) && streams(context) == 0) {
      goAway(context, lastStream(context));
      Reflect.call(context, "close");
    }
    return true;
  }
}
