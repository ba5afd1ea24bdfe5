package k8sgrace.agent;

import java.nio.channels.SelectionKey;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.locks.Lock;

/** Tomcat 9 and later. A connection is a SocketWrapperBase. */
final class Tomcat implements Server {
  final Noted protocols = new Noted();
  final Noted processors = new Noted();

  static void retire(Object processor) throws Exception {
    if ((Integer) Reflect.get(Reflect.read(processor, "response"), "getStatus") >= 200) {
      Reflect.field(processor, "keepAlive").setBoolean(processor, false);
    }
  }

  @Override
  public String name() {
    return "Tomcat";
  }

  /** A processor is bound to a socket from a request's first byte to its last, async or not. */
  @Override
  public boolean busy() throws Exception {
    for (Object processor : processors.all()) {
      Object socket = Reflect.read(processor, "socketWrapper");
      if (socket != null && !Reflect.is(socket, "isClosed")) {
        return true;
      }
    }
    return false;
  }

  @Override
  public List<Object> connections() throws Exception {
    List<Object> sockets = new ArrayList<>();
    for (Object protocol : protocols.all()) {
      sockets.addAll((Collection<?>) Reflect.get(protocol, "getEndpoint", "getConnections"));
    }
    return sockets;
  }

  @Override
  public void closeIfIdle(Object socket) throws Exception {
    Lock working = (Lock) Reflect.get(socket, "getLock");
    if (working.tryLock()) {
      try {
        // A socket whose request waits for a thread has no processor yet, but has left the poller.
        if (Reflect.get(socket, "getCurrentProcessor") == null
            && (Integer) Reflect.get(socket, "interestOps") == SelectionKey.OP_READ) {
          Reflect.call(socket, "close");
        }
      } finally {
        working.unlock();
      }
    }
  }
}
