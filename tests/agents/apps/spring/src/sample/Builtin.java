package sample;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpHandler;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Executors;

/** The JDK's own server, which the agent does not know. At SIGTERM it finishes what it has. */
public class Builtin {
  public static void main(String[] arguments) throws IOException {
    HttpServer server = serve(Builtin::work);
    Runtime.getRuntime().addShutdownHook(new Thread(() -> server.stop(2)));
  }

  /** Listens on $PORT of $HOST, which is loopback unless it is set. */
  static HttpServer serve(HttpHandler handler) throws IOException {
    String host = System.getenv().getOrDefault("HOST", "127.0.0.1");
    int port = Integer.parseInt(System.getenv("PORT"));
    System.setProperty("sun.net.httpserver.nodelay", "true");
    HttpServer server = HttpServer.create(new InetSocketAddress(host, port), 0);
    server.setExecutor(Executors.newCachedThreadPool());
    server.createContext("/", handler);
    server.start();
    return server;
  }

  static String parameter(HttpExchange exchange, String name) {
    for (String pair : String.valueOf(exchange.getRequestURI().getQuery()).split("&")) {
      if (pair.startsWith(name + "=")) {
        return pair.substring(name.length() + 1);
      }
    }
    return null;
  }

  static void send(HttpExchange exchange, int status, String text) throws IOException {
    byte[] body = text.getBytes(StandardCharsets.UTF_8);
    exchange.getRequestBody().readAllBytes();
    exchange.sendResponseHeaders(status, body.length);
    exchange.getResponseBody().write(body);
    exchange.close();
  }

  private static void work(HttpExchange exchange) throws IOException {
    Marks.leave(parameter(exchange, "mark"));
    Marks.pause(parameter(exchange, "ms"));
    send(exchange, 200, "done");
  }
}
