package k8sgrace.agent;

import java.io.OutputStream;
import java.net.InetAddress;
import java.nio.ByteBuffer;
import java.util.Map;

/** What Jetty's Server is given, before any handler has seen it. */
final class JettyExchange implements Exchange {
  private final Object request;
  private final Object response;

  /** Null before Jetty 12. */
  private final Object callback;

  private JettyExchange(Object request, Object response, Object callback) {
    this.request = request;
    this.response = response;
    this.callback = callback;
  }

  /** Before Jetty 12, the first is an HttpChannel and the others are null. */
  static boolean serve(Object first, Object response, Object callback) throws Exception {
    Object request = callback == null ? Reflect.get(first, "getRequest") : first;
    String path = String.valueOf(Reflect.get(request, "getHttpURI", "getPath"));
    if (!path.startsWith(Routes.PREFIX)) {
      return false;
    }
    Object own = callback == null ? Reflect.get(first, "getResponse") : response;
    return Routes.serve(path, new JettyExchange(request, own, callback));
  }

  @Override
  public String method() throws Exception {
    return (String) Reflect.get(request, "getMethod");
  }

  @Override
  public String header(String name) throws Exception {
    Object headers = Reflect.get(request, callback == null ? "getHttpFields" : "getHeaders");
    return (String) Reflect.call(headers, "get", name);
  }

  @Override
  public InetAddress peer() throws Exception {
    return Exchange.addressOf(
        callback == null
            ? Reflect.get(request, "getHttpChannel", "getEndPoint", "getRemoteAddress")
            : Reflect.get(
                request,
                "getConnectionMetaData",
                "getConnection",
                "getEndPoint",
                "getRemoteSocketAddress"));
  }

  @Override
  public boolean mayBlock() {
    return callback == null;
  }

  @Override
  public void reply(int status, Map<String, String> headers, byte[] body) throws Exception {
    Reflect.call(response, "setStatus", status);
    for (Map.Entry<String, String> header : headers.entrySet()) {
      if (callback == null) {
        Reflect.call(response, "setHeader", header.getKey(), header.getValue());
      } else {
        Reflect.call(
            Reflect.get(response, "getHeaders"), "put", header.getKey(), header.getValue());
      }
    }
    if (callback == null) {
      Reflect.call(request, "setHandled", true);
      ((OutputStream) Reflect.get(response, "getOutputStream")).write(body);
    } else {
      Reflect.call(response, "write", true, ByteBuffer.wrap(body), callback);
    }
  }
}
