package k8sgrace.agent;

import java.util.List;
import java.util.concurrent.Executor;

/** Reactor Netty, under WebFlux. A connection is the context of its HttpTrafficHandler. */
final class Netty implements Server {
  private static final ClassValue<Boolean> IS_RESPONSE =
      new ClassValue<Boolean>() {
        @Override
        protected Boolean computeValue(Class<?> type) {
          Class<?> response =
              Reflect.optional("io.netty.handler.codec.http.HttpResponse", type.getClassLoader());
          return response != null && response.isAssignableFrom(type);
        }
      };

  final Noted contexts = new Noted();

  /** The handler, which sees the message next, closes the connection after such a response. */
  static void retire(Object message) throws Exception {
    if (IS_RESPONSE.get(message.getClass())
        && (Integer) Reflect.get(message, "status", "code") >= 200) {
      Object headers = Reflect.get(message, "headers");
      Reflect.call(headers, "set", "connection", "close");
    }
  }

  @Override
  public String name() {
    return "Netty";
  }

  @Override
  public boolean busy() throws Exception {
    for (Object context : contexts.all()) {
      if (speaksHttp1(context) && inFlight(context)) {
        return true;
      }
    }
    return false;
  }

  @Override
  public List<Object> connections() {
    return contexts.all();
  }

  @Override
  public void closeIfIdle(Object context) throws Exception {
    Task close =
        () -> {
          if (speaksHttp1(context) && !inFlight(context)) {
            Reflect.call(context, "close");
          }
        };
    if (speaksHttp1(context)) {
      // On the connection's own thread, no request can begin between the look and the close.
      Executor loop = (Executor) Reflect.get(context, "executor");
      loop.execute(() -> Task.attempt("close Netty's idle connections", close));
    }
  }

  // An upgrade takes the handler out of the pipeline.
  private static boolean speaksHttp1(Object context) throws Exception {
    return !Reflect.is(context, "isRemoved") && Reflect.is(context, "channel", "isActive");
  }

  private static boolean inFlight(Object context) throws Exception {
    Object handler = Reflect.get(context, "handler");
    Object unsent = Reflect.get(context, "channel", "unsafe", "outboundBuffer");
    return (Integer) Reflect.read(handler, "pendingResponses") > 0
        // The count drops to 0 at the head of a last response. The close marks its end.
        || !(Boolean) Reflect.read(handler, "persistentConnection")
        || unsent != null && (Long) Reflect.get(unsent, "totalPendingWriteBytes") > 0;
  }
}
