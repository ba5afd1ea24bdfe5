package k8sgrace.agent;

import java.util.Locale;
import java.util.concurrent.Callable;

/** A WebSocket, or an event stream that answers a GET: it has no end, and its client reconnects. */
final class Stream {
  /** The close code "service restart". */
  static final int RESTART = 1012;

  /** The text that a WebSocket is sent before it is closed, or "". */
  static final String NOTICE = System.getenv().getOrDefault("K8S_GRACE_WEBSOCKET_NOTICE", "");

  /** The server's own object, which is the same in every look. */
  final Object key;

  /** The key of the connection that counts it among its requests, if there is one. */
  final Object connection;

  /** Ends it, and may block. Gives false if it must be tried again, as in mid-message. */
  final Callable<Boolean> end;

  Stream(Object key, Object connection, Callable<Boolean> end) {
    this.key = key;
    this.connection = connection;
    this.end = end;
  }

  static boolean isEvents(Object method, Object contentType) {
    return "GET".equals(String.valueOf(method))
        && String.valueOf(contentType).toLowerCase(Locale.ROOT).startsWith("text/event-stream");
  }
}
