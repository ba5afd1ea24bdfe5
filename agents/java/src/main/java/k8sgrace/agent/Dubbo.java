package k8sgrace.agent;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import k8sgrace.agent.Connection.Notice;

/** A Dubbo 3 provider, on dubbo:// and Triple. A dubbo:// connection is a NettyChannel. */
final class Dubbo implements Server {
  static final Dubbo SERVER = new Dubbo();

  /** Dubbo keeps no count of its own. */
  private static final class Count {
    final AtomicLong asked = new AtomicLong();
    final AtomicLong answered = new AtomicLong();
  }

  private enum Message {
    REQUEST,
    RESPONSE,
    OTHER
  }

  private static final ClassValue<Message> KINDS =
      new ClassValue<Message>() {
        @Override
        protected Message computeValue(Class<?> type) {
          String exchange = "org.apache.dubbo.remoting.exchange.";
          if ((exchange + "Request").equals(type.getName())) {
            return Message.REQUEST;
          }
          // Not their subclasses, which are heartbeats.
          return (exchange + "Response").equals(type.getName()) ? Message.RESPONSE : Message.OTHER;
        }
      };

  private final Set<Integer> dubboPorts = ConcurrentHashMap.newKeySet();
  private final Set<Integer> triplePorts = ConcurrentHashMap.newKeySet();

  /** Every connection, also those on which this app calls others. */
  private final Map<Object, Count> counts = new ConcurrentHashMap<>();

  void exported(Object protocol, Object invoker) throws Exception {
    Object url = Reflect.get(invoker, "getUrl");
    // A consumer exports its callbacks too, and listens for nothing.
    if ((Boolean) Reflect.call(url, "getParameter", "isserver", true)) {
      int port = (Integer) Reflect.get(url, "getPort");
      (Reflect.isA(protocol, "DubboProtocol") ? dubboPorts : triplePorts)
          .add((Integer) Reflect.call(url, "getParameter", "bind.port", port));
      DubboRegistry.FRAMEWORKS.add(Reflect.get(url, "getOrDefaultFrameworkModel"));
      Watcher.watch(this);
    }
  }

  void connected(Object channel) {
    counts.putIfAbsent(channel, new Count());
  }

  /** On the I/O thread, so a call that waits for a worker is counted. */
  void received(Object channel, Object message) throws Exception {
    if (KINDS.get(message.getClass()) == Message.REQUEST
        && Reflect.is(message, "isTwoWay")
        && !Reflect.is(message, "isEvent")) {
      Count count = counts.get(channel);
      if (count == null) { // A port that serves several protocols hands a connection over late.
        count = counts.computeIfAbsent(channel, key -> new Count());
      }
      count.asked.incrementAndGet();
      if (Watcher.leaving) {
        Arrivals.request(channel, "/", "dubbo");
      }
    }
  }

  void sends(Object channel, Object message) throws Exception {
    if (KINDS.get(message.getClass()) == Message.RESPONSE && !Reflect.is(message, "isEvent")) {
      Count count = counts.get(channel);
      if (count != null) {
        count.answered.incrementAndGet();
      }
    }
  }

  void disconnected(Object channel) {
    counts.remove(channel);
  }

  /** Whether this thread's call came by a protocol whose callers are told. */
  boolean servesCurrentCall(Object ofTheApp) throws Exception {
    Class<?> context = Reflect.beside(ofTheApp, "org.apache.dubbo.rpc.RpcContext");
    Object protocol = Reflect.get(context, "getServiceContext", "getUrl", "getProtocol");
    return "dubbo".equals(protocol) || "tri".equals(protocol);
  }

  @Override
  public String name() {
    return "Dubbo";
  }

  @Override
  public List<Integer> ports() {
    List<Integer> ports = new ArrayList<>(dubboPorts);
    ports.addAll(triplePorts);
    return ports;
  }

  @Override
  public List<Connection> connections() throws Exception {
    // Until the drain, the registry sends consumers away. One that was given a Service's address
    // knows no other provider, and would fail every call from the notice on.
    List<Connection> connections = Netty.http2(triplePorts, Notice.AT_DRAINING);
    connections.addAll(TripleHttp1.connections());
    for (Map.Entry<Object, Count> entry : counts.entrySet()) {
      Object channel = entry.getKey();
      Object socket = Reflect.read(channel, "channel");
      Connection ends = Netty.connection(socket);
      if (dubboPorts.contains(ends.port) && Reflect.is(socket, "isActive")) {
        Connection connection = new Connection(channel, ends.port, ends.peerPort);
        long answered = entry.getValue().answered.get();
        connection.progress = entry.getValue().asked.get();
        connection.requests =
            Math.max(connection.progress - answered, Netty.hasUnsent(socket) ? 1 : 0);
        connection.notice = Notice.AT_DRAINING;
        connection.tell = () -> sayReadOnly(channel);
        connections.add(connection);
      }
    }
    return connections;
  }

  private static void sayReadOnly(Object channel) throws Exception {
    Object event =
        Reflect.create(Reflect.beside(channel, "org.apache.dubbo.remoting.exchange.Request"));
    Class<?> version = Reflect.beside(channel, "org.apache.dubbo.common.Version");
    Reflect.call(event, "setEvent", "R");
    Reflect.call(event, "setTwoWay", false);
    Reflect.call(event, "setVersion", Reflect.get(version, "getProtocolVersion"));
    if (Reflect.is(channel, "isConnected")) {
      Reflect.call(channel, "send", event, false);
    }
  }
}
