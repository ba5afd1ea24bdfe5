package k8sgrace.agent;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/** The HTTP/1 requests that Triple takes on its port, from Dubbo 3.3 on. */
final class TripleHttp1 {
  /** By the context of a connection's NettyHttp1Codec, its requests that are not answered yet. */
  private static final Map<Object, AtomicInteger> PENDING =
      Collections.synchronizedMap(new WeakHashMap<>());

  /** True for the class of HttpOutputMessage.EMPTY_MESSAGE, which has no other instance. */
  private static final ClassValue<Boolean> ENDS_A_RESPONSE =
      new ClassValue<Boolean>() {
        @Override
        protected Boolean computeValue(Class<?> type) {
          return "org.apache.dubbo.remoting.http12.HttpOutputMessage$1".equals(type.getName());
        }
      };

  private TripleHttp1() {}

  static void reads(Object context, Object message) throws Exception {
    if (Reflect.has(message, "uri")) {
      pending(context).incrementAndGet();
      if (Watcher.leaving) {
        Reactor.arrived(context, message);
      }
    }
  }

  static void retire(Object context) throws Exception {
    if (pending(context).get() == 1) { // Or else a request waits behind this one.
      Object codec = Reflect.get(context, "handler");
      Reflect.field(codec, "keepAlive").setBoolean(codec, false);
    }
  }

  static void writes(Object context, Object message) {
    if (ENDS_A_RESPONSE.get(message.getClass())) {
      pending(context).decrementAndGet();
    }
  }

  private static AtomicInteger pending(Object context) {
    return PENDING.computeIfAbsent(context, key -> new AtomicInteger());
  }

  static List<Connection> connections() throws Exception {
    List<Connection> connections = new ArrayList<>();
    for (Object context : PENDING.keySet().toArray()) {
      if (Netty.inUse(context)) {
        Object channel = Reflect.get(context, "channel");
        Connection connection = Netty.connection(channel);
        connection.requests = inFlight(context) ? 1 : 0;
        connection.close = () -> Netty.onItsThread(channel, () -> closeIfIdle(context));
        connections.add(connection);
      }
    }
    return connections;
  }

  private static boolean inFlight(Object context) throws Exception {
    return pending(context).get() > 0 || Reactor.midExchange(context);
  }

  private static boolean closeIfIdle(Object context) throws Exception {
    if (Netty.inUse(context) && !inFlight(context)) {
      Reflect.call(context, "close");
    }
    return true;
  }
}
