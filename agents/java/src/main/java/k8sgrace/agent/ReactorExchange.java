package k8sgrace.agent;

import java.net.InetAddress;
import java.util.Map;

/** Reactor Netty's HttpServerOperations, before the app's handler is applied to them. */
final class ReactorExchange implements Exchange {
  private final Object operations;

  private ReactorExchange(Object operations) {
    this.operations = operations;
  }

  static boolean serve(Object connection, Object state) throws Exception {
    if (!Reflect.isA(state, "HttpServerState")
        || !state.equals(Reflect.read(state, "REQUEST_RECEIVED"))) {
      return false;
    }
    String target = (String) Reflect.get(connection, "uri");
    return target.startsWith(Routes.PREFIX)
        && Routes.serve(target.split("\\?", 2)[0], new ReactorExchange(connection));
  }

  @Override
  public String method() throws Exception {
    return (String) Reflect.get(operations, "method", "name");
  }

  @Override
  public String header(String name) throws Exception {
    return (String) Reflect.call(Reflect.get(operations, "requestHeaders"), "get", name);
  }

  @Override
  public InetAddress peer() throws Exception {
    return Exchange.addressOf(Reflect.get(operations, "channel", "remoteAddress"));
  }

  @Override
  public boolean mayBlock() {
    return false;
  }

  @Override
  public void reply(int status, Map<String, String> headers, byte[] body) throws Exception {
    Reflect.call(operations, "status", status);
    for (Map.Entry<String, String> header : headers.entrySet()) {
      Reflect.call(operations, "header", header.getKey(), header.getValue());
    }
    Class<?> mono = Reflect.beside(operations, "reactor.core.publisher.Mono");
    Object sending = Reflect.call(operations, "sendByteArray", Reflect.call(mono, "just", body));
    Reflect.call(sending, "subscribe", Reflect.get(operations, "disposeSubscriber"));
  }
}
