package k8sgrace.agent;

import java.io.EOFException;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;

/** The ending of Tomcat's WebSockets and event streams, to which the app may be writing. */
final class TomcatStreams {
  /** Tomcat's responses are not for two threads, so the agent's takes turns with the app's. */
  private static final class Turns {
    final CountDownLatch ended = new CountDownLatch(1);
    int inside;
    Thread ender;

    /** Returns false if the stream is over, or will be in a moment. */
    synchronized boolean enter() {
      inside++;
      return ender == null || ender.equals(Thread.currentThread());
    }

    synchronized void exit() {
      inside = Math.max(0, inside - 1); // A write may have begun before the stream was noticed.
    }

    synchronized boolean take() {
      if (inside == 0 && ender == null) {
        ender = Thread.currentThread();
      }
      return Thread.currentThread().equals(ender);
    }
  }

  private static final Map<Object, Turns> EVENT_STREAMS = new ConcurrentHashMap<>();

  private TomcatStreams() {}

  /** Before any use of a response. Returns false once the agent has ended it. */
  static boolean enter(Object response) {
    Turns turns = EVENT_STREAMS.get(response);
    if (turns == null || turns.enter()) {
      return true;
    }
    try {
      turns.ended.await(1, TimeUnit.SECONDS); // The app's failure must not cut the last chunk.
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
    }
    return false;
  }

  static void exit(Object response) {
    Turns turns = EVENT_STREAMS.get(response);
    if (turns != null) {
      turns.exit();
    }
  }

  /** Tomcat is about to use this response for another request. */
  static void forget(Object response) {
    enter(response);
    EVENT_STREAMS.remove(response);
  }

  static void addIfEvents(List<Stream> streams, Object socket, Object request) throws Exception {
    Object response = Reflect.get(request, "getResponse");
    if (isEvents(request, response)) {
      Turns turns = EVENT_STREAMS.computeIfAbsent(response, key -> new Turns());
      if (isEvents(request, response)) {
        streams.add(new Stream(turns, socket, () -> endEvents(response, turns)));
      } else { // It was recycled between the two looks.
        EVENT_STREAMS.remove(response);
      }
    }
  }

  private static boolean isEvents(Object request, Object response) throws Exception {
    return Reflect.is(response, "isCommitted")
        && Stream.isEvents(
            Reflect.get(request, Reflect.has(request, "getMethod") ? "getMethod" : "method"),
            Reflect.get(response, "getContentType"));
  }

  private static boolean endEvents(Object response, Turns turns) throws Exception {
    if (!turns.take()) {
      return false;
    }
    try {
      Class<?> codes = Reflect.beside(response, "org.apache.coyote.ActionCode");
      Reflect.call(response, "action", Reflect.read(codes, "CLOSE"), null);
      // As when a write finds the client gone: the app's async listeners are told.
      Reflect.call(response, "action", Reflect.read(codes, "CLOSE_NOW"), disconnect());
    } finally {
      turns.ended.countDown();
    }
    return true;
  }

  static IOException disconnect() {
    return new EOFException("k8s-grace has ended this event stream");
  }

  static Stream webSocket(Object session) {
    return new Stream(session, null, () -> closeWebSocket(session));
  }

  private static boolean closeWebSocket(Object session) throws Exception {
    if (!Reflect.is(session, "isOpen")) {
      return true;
    }
    Object messages = Reflect.read(session, "wsRemoteEndpoint", "stateMachine");
    synchronized (messages) { // The app takes this monitor to begin a message.
      if (!"OPEN".equals(String.valueOf(Reflect.read(messages, "state")))) {
        return false;
      }
      if (!Stream.NOTICE.isEmpty()) {
        Reflect.call(Reflect.get(session, "getBasicRemote"), "sendText", Stream.NOTICE);
      }
    }
    // The package is javax or jakarta, as that of the interface that the session implements.
    String api = session.getClass().getInterfaces()[0].getPackage().getName();
    Class<?> codes = Reflect.beside(session, api + ".CloseReason$CloseCodes");
    Object code = Reflect.call(codes, "getCloseCode", Stream.RESTART);
    Reflect.call(session, "close", Reflect.create(codes.getEnclosingClass(), code, ""));
    return true;
  }
}
