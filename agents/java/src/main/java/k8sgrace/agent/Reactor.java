package k8sgrace.agent;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import k8sgrace.agent.Connection.Notice;

/** Reactor Netty, under WebFlux. A connection is a Channel. */
final class Reactor implements Server {
  static final Reactor SERVER = new Reactor();

  /** The response that this thread is writing, if it answers an upload that is still arriving. */
  private static final ThreadLocal<Object> EARLY = new ThreadLocal<>();

  private static final Noted LINGERING = new Noted();

  final Noted listeners = new Noted();

  /** The contexts of HttpTrafficHandler, which serves one HTTP/1 connection. */
  final Opened contexts = new Opened();

  /** Reactor also serves plain TCP, whose work cannot be counted. */
  void bound(Object binding, Object listener) throws Exception {
    if (Reflect.isA(Reflect.read(binding, "config"), "HttpServerConfig")) {
      listeners.add(listener);
      Watcher.watch(this);
    }
  }

  static void arrived(Object context, Object message) throws Exception {
    if (Reflect.has(message, "uri")) {
      Arrivals.request(
          Reflect.get(context, "channel"),
          Reflect.get(message, "uri"),
          Reflect.call(Reflect.get(message, "headers"), "get", "user-agent"));
    }
  }

  static void retire(Object context, Object message) throws Exception {
    if (!Reflect.has(message, "status") || Reflect.number(message, "status", "code") < 200) {
      return;
    }
    Object decoder = decoder(context);
    String state = String.valueOf(Reflect.read(decoder, "currentState"));
    boolean uploading = state.contains("CHUNK") || state.endsWith("CONTENT");
    if (pipelined(context, decoder, state, uploading)) {
      return;
    }
    if (uploading) {
      // The handler would close at once, and the reset might wipe out the answer. So the header
      // is added after the handler has seen the response, and the watcher does the closing.
      EARLY.set(message);
      LINGERING.add(Reflect.get(context, "channel"));
    } else {
      sayClose(message); // The handler, which sees it next, closes after such a response.
    }
  }

  @SuppressWarnings("PMD.CompareObjectsWithEquals") // Two responses with one head are equal.
  static void encodes(Object response) throws Exception {
    if (EARLY.get() == response) {
      EARLY.remove();
      sayClose(response);
    }
  }

  private static void sayClose(Object response) throws Exception {
    Object headers = Reflect.get(response, "headers");
    Reflect.call(headers, "set", "connection", "close");
    Reflect.call(headers, "remove", "keep-alive");
  }

  private static boolean pipelined(Object context, Object decoder, String state, boolean uploading)
      throws Exception {
    Object handler = Reflect.get(context, "handler");
    Collection<?> queued = (Collection<?>) Reflect.read(handler, "pipelined");
    if ((Integer) Reflect.read(handler, "pendingResponses") > 1
        || queued != null && !queued.isEmpty()
        || "READ_HEADER".equals(state)) {
      return true;
    }
    long owed = uploading ? (Long) Reflect.read(decoder, "chunkSize") : 0;
    return !state.contains("CHUNK") && Unread.pipelined(undecoded(decoder) - owed, null);
  }

  private static Object decoder(Object context) throws Exception {
    return Reflect.get(handler(context, "HttpServerCodec"), "inboundHandler");
  }

  /** Null if the pipeline has none, as when its channel has just been closed. */
  private static Object handler(Object context, String type) throws Exception {
    for (Object handler : ((Map<?, ?>) Reflect.get(context, "pipeline", "toMap")).values()) {
      if (handler != null && Reflect.isA(handler, type)) {
        return handler;
      }
    }
    return null;
  }

  private static long undecoded(Object decoder) throws Exception {
    return Reflect.number(Reflect.read(decoder, "cumulation"), "readableBytes");
  }

  @Override
  public String name() {
    return "Netty";
  }

  @Override
  public List<Integer> ports() throws Exception {
    List<Integer> ports = new ArrayList<>();
    for (Object listener : listeners.all()) {
      ports.add(Connection.portOf(Reflect.get(listener, "localAddress")));
    }
    return ports;
  }

  @Override
  public List<Connection> connections() throws Exception {
    List<Connection> connections = Netty.http2(ports(), Notice.REPEATED_WHEN_QUIET);
    for (Object context : contexts.all()) {
      if (Netty.inUse(context)) {
        Object channel = Reflect.get(context, "channel");
        Connection connection = Netty.connection(channel);
        connection.requests = inFlight(context) ? 1 : 0;
        connection.lingers = LINGERING.has(channel);
        connection.close = () -> Netty.onItsThread(channel, () -> closeIfIdle(context));
        connections.add(connection);
      }
    }
    return connections;
  }

  @Override
  public List<Stream> streams() throws Exception {
    return ReactorStreams.find(contexts.all());
  }

  private static boolean closeIfIdle(Object context) throws Exception {
    if (Netty.inUse(context) && !inFlight(context)) {
      Reflect.call(context, "close");
    }
    return true;
  }

  private static boolean inFlight(Object context) throws Exception {
    Object handler = Reflect.get(context, "handler");
    return (Integer) Reflect.read(handler, "pendingResponses") > 0
        // The count drops to 0 at the head of a last response. The close marks its end.
        || !(Boolean) Reflect.read(handler, "persistentConnection")
        || midExchange(context);
  }

  /** Whether bytes are under way that the server's own handler, behind the codec, does not see. */
  static boolean midExchange(Object context) throws Exception {
    if (Connection.shakesHands(Reflect.get(handler(context, "SslHandler"), "engine"))
        || Netty.hasUnsent(Reflect.get(context, "channel"))) {
      return true;
    }
    // Between two requests the decoder skips line ends, or waits for a first line.
    Object decoder = decoder(context);
    String state = String.valueOf(Reflect.read(decoder, "currentState"));
    return state.startsWith("READ_") && !"READ_INITIAL".equals(state) || undecoded(decoder) > 0;
  }
}
