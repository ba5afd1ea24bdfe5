package k8sgrace.agent;

import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** The ending of Reactor Netty's WebSockets and event streams, each on its channel's thread. */
final class ReactorStreams {
  /** Each WebsocketServerOperations. */
  static final Noted WEB_SOCKETS = new Noted();

  /** The contexts of Http2StreamBridgeServerHandler, which serves one stream. */
  static final Opened HTTP2_STREAMS = new Opened();

  private static final String HTTP = "io.netty.handler.codec.http.";

  /** The channels that have sent some fragments of a message, but not its last. */
  private static final Set<Object> MID_MESSAGE = ConcurrentHashMap.newKeySet();

  private static final Set<Object> NOTIFIED = ConcurrentHashMap.newKeySet();

  private ReactorStreams() {}

  static void frameSent(Object context, Object frame) throws Exception {
    if (!Reflect.is(frame, "isFinalFragment")) {
      MID_MESSAGE.add(Reflect.get(context, "channel"));
    } else if (Reflect.isA(frame, "ContinuationWebSocketFrame")) {
      MID_MESSAGE.remove(Reflect.get(context, "channel"));
    }
  }

  static List<Stream> find(List<Object> http1Contexts) throws Exception {
    List<Stream> streams = new ArrayList<>();
    List<Object> contexts = HTTP2_STREAMS.all();
    contexts.addAll(http1Contexts);
    for (Object context : contexts) {
      Object channel = Reflect.get(context, "channel");
      Object exchange = Netty.inUse(context) ? eventStream(channel) : null;
      if (exchange != null) {
        streams.add(
            new Stream(
                exchange,
                connectionOf(channel),
                () -> Netty.onItsThread(channel, () -> endEvents(channel, exchange))));
      }
    }
    for (Object socket : WEB_SOCKETS.all()) {
      Object channel = Reflect.get(socket, "channel");
      if (Reflect.is(channel, "isActive")) {
        streams.add(
            new Stream(
                socket,
                connectionOf(channel),
                () -> Netty.onItsThread(channel, () -> closeWebSocket(channel, socket))));
      }
    }
    return streams;
  }

  private static Object connectionOf(Object channel) throws Exception {
    return isHttp2(channel) ? Reflect.get(channel, "parent") : channel;
  }

  private static boolean isHttp2(Object channel) {
    return Reflect.isA(channel, "AbstractHttp2StreamChannel");
  }

  /** The channel's HttpServerOperations, if they are sending events. */
  private static Object eventStream(Object channel) throws Exception {
    Class<?> operations = Reflect.beside(channel, "reactor.netty.channel.ChannelOperations");
    Object exchange = Reflect.call(operations, "get", channel);
    boolean events =
        exchange != null
            && Reflect.isA(exchange, "HttpServerOperations")
            && Reflect.is(exchange, "hasSentHeaders")
            && Stream.isEvents(
                Reflect.get(exchange, "method"),
                Reflect.call(Reflect.get(exchange, "responseHeaders"), "get", "content-type"));
    return events ? exchange : null;
  }

  // The close cancels the app's publisher, as a client's disconnect does.
  private static boolean endEvents(Object channel, Object exchange) throws Exception {
    if (Reflect.is(exchange, "markSentBody")) {
      Class<?> content = Reflect.beside(exchange, HTTP + "LastHttpContent");
      Class<?> listeners = Reflect.beside(exchange, "io.netty.channel.ChannelFutureListener");
      Object sent =
          Reflect.call(channel, "writeAndFlush", Reflect.read(content, "EMPTY_LAST_CONTENT"));
      Reflect.call(sent, "addListener", Reflect.read(listeners, "CLOSE"));
    }
    return true;
  }

  private static boolean closeWebSocket(Object channel, Object socket) throws Exception {
    if (MID_MESSAGE.contains(channel)) {
      return false;
    }
    // Reactor closes the socket right behind its close frame, and a client that is still sending
    // then meets a reset. So the notice goes a turn earlier, or the client might drop it.
    if (!Stream.NOTICE.isEmpty() && NOTIFIED.add(channel)) {
      Class<?> text = Reflect.beside(socket, HTTP + "websocketx.TextWebSocketFrame");
      Reflect.call(channel, "writeAndFlush", Reflect.create(text, Stream.NOTICE));
      return false;
    }
    Reflect.call(Reflect.call(socket, "sendClose", Stream.RESTART, ""), "subscribe");
    return true;
  }
}
