package k8sgrace.agent;

import java.nio.ByteBuffer;
import java.nio.channels.WritePendingException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;

/** The ending of Jetty's WebSockets and event streams. Jetty itself keeps two writers apart. */
final class JettyStreams {
  /** Each WebSocketCoreSession, or in Jetty 9 each WebSocketSession. */
  static final Noted WEB_SOCKETS = new Noted();

  private static final String CORE = "org.eclipse.jetty.websocket.core.";
  private static final byte TEXT = 1;

  private JettyStreams() {}

  static List<Stream> webSockets() throws Exception {
    List<Stream> streams = new ArrayList<>();
    for (Object session : WEB_SOCKETS.all()) {
      boolean old = Reflect.has(session, "getRemote");
      Object side = Reflect.get(old ? Reflect.get(session, "getPolicy") : session, "getBehavior");
      Object endPoint = Reflect.get(session, "getConnection", "getEndPoint");
      if ("SERVER".equals(String.valueOf(side)) && Reflect.is(endPoint, "isOpen")) {
        streams.add(new Stream(session, null, () -> old ? closeOld(session) : close(session)));
      }
    }
    return streams;
  }

  private static boolean close(Object session) throws Exception {
    if (!Reflect.is(session, "isOutputOpen")) {
      return true;
    }
    if ((Byte) Reflect.read(session, "sessionState", "_outgoingContinuation") > 0) {
      return false;
    }
    Object noCallback = Jetty.noCallback(session);
    if (!Stream.NOTICE.isEmpty()) { // Jetty refuses it, if the app has just begun a message.
      Object frame = Reflect.create(Reflect.beside(session, CORE + "Frame"), TEXT, Stream.NOTICE);
      Reflect.call(session, "sendFrame", frame, noCallback, false);
    }
    Reflect.call(session, "close", Stream.RESTART, "", noCallback);
    return true;
  }

  private static boolean closeOld(Object session) throws Exception {
    if (!Reflect.is(session, "isOpen")) {
      return true;
    }
    Object remote = Reflect.get(session, "getRemote");
    if (((Number) Reflect.read(remote, "msgState")).intValue() != 0) {
      return false;
    }
    if (!Stream.NOTICE.isEmpty()) {
      try {
        Reflect.call(remote, "sendStringByFuture", Stream.NOTICE);
      } catch (IllegalStateException justBegun) {
        return false;
      }
    }
    Reflect.call(session, "close", Stream.RESTART, "");
    return true;
  }

  static void addIfEvents(List<Stream> streams, Object endPoint, Object channel) throws Exception {
    if (channel == null) {
      return;
    }
    boolean servlet = Reflect.has(channel, "getState"); // before Jetty 12
    Object response = Reflect.read(channel, "_response");
    if (Reflect.is(response, "isCommitted")
        && Stream.isEvents(
            Reflect.get(Reflect.read(channel, "_request"), "getMethod"),
            Reflect.call(
                Reflect.get(response, servlet ? "getHttpFields" : "getHeaders"),
                "get",
                "content-type"))) {
      streams.add(new Stream(response, endPoint, () -> endEvents(channel, response, servlet)));
    }
  }

  private static boolean endEvents(Object channel, Object response, boolean servlet)
      throws Exception {
    Future<?> sent =
        (Future<?>)
            Reflect.create(Reflect.beside(channel, "org.eclipse.jetty.util.FutureCallback"));
    if (servlet) {
      Object connection = Reflect.get(channel, "getConnection");
      if (Reflect.has(connection, "getGenerator")) { // A late write must meet no later request.
        Reflect.call(Reflect.get(connection, "getGenerator"), "setPersistent", false);
      }
      Reflect.call(Reflect.get(response, "getHttpOutput"), "complete", sent);
    } else {
      Reflect.call(response, "write", true, ByteBuffer.allocate(0), sent);
    }
    try {
      sent.get();
    } catch (ExecutionException failed) {
      return !(failed.getCause() instanceof WritePendingException);
    }
    if (servlet) { // These versions pass on no error once a response is complete.
      Object state = Reflect.get(channel, "getState");
      if (Reflect.is(state, "isAsyncStarted")) {
        Reflect.call(state, "complete");
      }
    } else if (response.equals(Reflect.read(channel, "_response"))) {
      Object gone = Reflect.create(Reflect.beside(channel, "org.eclipse.jetty.io.EofException"));
      Runnable tellApp = (Runnable) Reflect.call(channel, "onFailure", gone);
      if (tellApp != null) {
        tellApp.run();
      }
    }
    return true;
  }
}
