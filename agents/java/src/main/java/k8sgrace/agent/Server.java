package k8sgrace.agent;

import java.util.List;

/** A kind of HTTP server. Only HTTP/1 counts: a WebSocket or HTTP/2 connection may never end. */
interface Server {
  String name();

  /** Whether any request is being read, worked on or answered. */
  boolean busy() throws Exception;

  List<Object> connections() throws Exception;

  void closeIfIdle(Object connection) throws Exception;
}
