package k8sgrace.agent;

import java.util.List;

/** Jetty 9.4 to 12. A connection is an HttpConnection. */
final class Jetty implements Server {
  final Noted connections = new Noted();

  /** The generator is called again for each piece of the body, when it is too late to say so. */
  static void retire(Object generator, Object response) throws Exception {
    if (response != null
        && Reflect.is(generator, "isIdle")
        && (Integer) Reflect.get(response, "getStatus") >= 200) {
      Reflect.call(generator, "setPersistent", false);
    }
  }

  @Override
  public String name() {
    return "Jetty";
  }

  @Override
  public boolean busy() throws Exception {
    for (Object connection : connections.all()) {
      if (speaksHttp1(connection) && inFlight(connection)) {
        return true;
      }
    }
    return false;
  }

  @Override
  public List<Object> connections() {
    return connections.all();
  }

  @Override
  public void closeIfIdle(Object connection) throws Exception {
    // One whose request waits for a thread has parsed nothing yet, but no longer asks for input.
    if (speaksHttp1(connection)
        && !inFlight(connection)
        && Reflect.is(connection, "isFillInterested")) {
      Reflect.get(connection, "getEndPoint", "close");
    }
  }

  // An upgrade gives the end point another connection.
  private static boolean speaksHttp1(Object connection) throws Exception {
    Object endPoint = Reflect.get(connection, "getEndPoint");
    return Reflect.is(endPoint, "isOpen")
        && connection.equals(Reflect.get(endPoint, "getConnection"));
  }

  // The parser is reset, or closed, only when the response is complete.
  private static boolean inFlight(Object connection) throws Exception {
    Object parser = Reflect.get(connection, "getParser");
    return !Reflect.is(parser, "isStart") && !Reflect.is(parser, "isTerminated");
  }
}
