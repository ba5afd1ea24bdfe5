package sample;

import com.sun.net.httpserver.HttpExchange;
import java.io.IOException;
import org.apache.dubbo.config.ReferenceConfig;
import sample.DubboProvider.Work;

/**
 * Passes each HTTP request for /work on to a DubboProvider, once. A failure is a 502. It finds
 * providers in $ZOOKEEPER, or else calls the URL in $PROVIDER.
 */
public class DubboFront {
  public static void main(String[] arguments) throws IOException {
    ReferenceConfig<Work> reference = new ReferenceConfig<>();
    reference.setInterface(Work.class);
    reference.setUrl(System.getenv("PROVIDER"));
    reference.setCheck(false);
    reference.setRetries(0);
    reference.setTimeout(Integer.parseInt(System.getenv().getOrDefault("TIMEOUT_MS", "3000")));
    DubboProvider.bootstrap("front").reference(reference).start();
    Work provider = reference.get();
    Builtin.serve(exchange -> pass(exchange, provider));
  }

  private static void pass(HttpExchange exchange, Work provider) throws IOException {
    try {
      boolean work = "/work".equals(exchange.getRequestURI().getPath());
      Builtin.send(
          exchange, 200, work ? provider.work(Builtin.parameter(exchange, "until")) : "ok");
    } catch (RuntimeException error) {
      System.out.println("call failed: " + error);
      Builtin.send(exchange, 502, error.toString());
    }
  }
}
