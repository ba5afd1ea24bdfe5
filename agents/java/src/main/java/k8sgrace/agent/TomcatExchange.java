package k8sgrace.agent;

import java.net.InetAddress;
import java.nio.ByteBuffer;
import java.util.Map;

/** Coyote's request and response, before any valve, filter or servlet has seen them. */
final class TomcatExchange implements Exchange {
  private final Object request;
  private final Object response;

  private TomcatExchange(Object request, Object response) {
    this.request = request;
    this.response = response;
  }

  static boolean serve(Object request, Object response) throws Exception {
    Object uri = Reflect.get(request, "requestURI");
    return (Boolean) Reflect.call(uri, "startsWithIgnoreCase", Routes.PREFIX, 0)
        && !Reflect.is(response, "isError") // Tomcat has refused it already.
        // In some versions, asking the URI itself for its text changes how Tomcat then decodes it.
        && Routes.serve(
            String.valueOf(Reflect.get(uri, "getByteChunk")),
            new TomcatExchange(request, response));
  }

  @Override
  public String method() throws Exception {
    return String.valueOf(
        Reflect.get(request, Reflect.has(request, "getMethod") ? "getMethod" : "method"));
  }

  @Override
  public String header(String name) throws Exception {
    return (String) Reflect.call(request, "getHeader", name);
  }

  @Override
  public InetAddress peer() throws Exception {
    Class<?> codes = Reflect.beside(request, "org.apache.coyote.ActionCode");
    Reflect.call(request, "action", Reflect.read(codes, "REQ_HOST_ADDR_ATTRIBUTE"), request);
    String address = (String) Reflect.get(request, "remoteAddr", "toString");
    // Anything but an address would be looked up as a name.
    boolean literal = address != null && address.matches("[0-9]+(\\.[0-9]+){3}|[0-9a-f]*:.*");
    return literal ? InetAddress.getByName(address) : null;
  }

  @Override
  public boolean mayBlock() {
    return true;
  }

  @Override
  public void reply(int status, Map<String, String> headers, byte[] body) throws Exception {
    Reflect.call(response, "setStatus", status);
    for (Map.Entry<String, String> header : headers.entrySet()) {
      Reflect.call(response, "setHeader", header.getKey(), header.getValue());
    }
    Reflect.call(response, "doWrite", ByteBuffer.wrap(body));
  }
}
