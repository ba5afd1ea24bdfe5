package k8sgrace.agent;

import java.net.InetAddress;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/** /ops/v1/on, down and check, as docs/ops.md describes them. */
final class Routes {
  static final String PREFIX = "/ops/v1/";

  private static final String CHECK = PREFIX + "check";
  private static final String ON = PREFIX + "on";
  private static final String DOWN = PREFIX + "down";
  private static final String[] FORWARDED = {"Forwarded", "X-Forwarded-For", "X-Real-IP"};
  private static final long REGISTRY_LIMIT = TimeUnit.MILLISECONDS.toNanos(3500);
  private static final DateTimeFormatter TIME =
      DateTimeFormatter.ofPattern("uuuu-MM-dd'T'HH:mm:ssxxx", Locale.ROOT);

  private final String path;
  private final Exchange exchange;
  private final Map<String, String> headers = new LinkedHashMap<>();

  private Routes(String path, Exchange exchange) {
    this.path = path;
    this.exchange = exchange;
  }

  /** Returns whether the path is ours. Any other goes to the app. */
  static boolean serve(String path, Exchange exchange) throws Exception {
    boolean ours = CHECK.equals(path) || ON.equals(path) || DOWN.equals(path);
    if (ours) {
      new Routes(path, exchange).answer();
    }
    return ours;
  }

  /** Spring Boot has started, and so has any server that it has. */
  static void warnOfUnknownServer() {
    if (Settings.ROUTES
        && !Watcher.runsAnyOf(Tomcat.SERVER, Reactor.SERVER, Jetty.SERVER)
        && Readiness.CONTEXTS.all().stream().anyMatch(each -> Reflect.has(each, "getWebServer"))) {
      Log.once("this app has no /ops/v1 routes: its server is not Tomcat, Reactor Netty or Jetty");
    }
  }

  private void answer() throws Exception {
    String method = exchange.method();
    if (CHECK.equals(path)) {
      int code = checkCode();
      reply(code, code, null);
    } else if (!admits()) {
      Log.once("refused a call to on or down: the token is missing or wrong (logged only once)");
      headers.put("WWW-Authenticate", "Bearer");
      reply(401, checkCode(), "send the token as Authorization: Bearer TOKEN");
    } else if (!"GET".equals(method) && !"POST".equals(method)) {
      headers.put("Allow", "GET, POST");
      reply(405, checkCode(), "use GET or POST");
    } else if (ON.equals(path) && Exposure.isEnding()) {
      reply(409, checkCode(), "shutting down");
    } else {
      Exposure.order(ON.equals(path));
      if (exchange.mayBlock() || Registrations.agree()) {
        confirm();
      } else {
        Task.inBackground("answer " + path, null, this::confirm);
      }
    }
  }

  private void confirm() throws Exception {
    long began = System.nanoTime();
    while (!Registrations.agree()) {
      if (System.nanoTime() - began >= REGISTRY_LIMIT) {
        String action = ON.equals(path) ? "register" : "deregister";
        reply(502, checkCode(), "could not " + action + " yet: see the log");
        return;
      }
      Thread.sleep(20);
    }
    reply(200, checkCode(), null);
  }

  private boolean admits() throws Exception {
    String[] words = String.valueOf(exchange.header("Authorization")).split(" ", 2);
    if (!Settings.TOKEN.isEmpty()
        && words.length == 2
        && "bearer".equalsIgnoreCase(words[0])
        && MessageDigest.isEqual(bytes(words[1].trim()), bytes(Settings.TOKEN))) {
      return true;
    }
    for (String name : FORWARDED) { // The caller is then a proxy, and not who sent the request.
      if (exchange.header(name) != null) {
        return false;
      }
    }
    InetAddress peer = Settings.TRUST_LOOPBACK ? exchange.peer() : null;
    return peer != null && peer.isLoopbackAddress();
  }

  private int checkCode() throws Exception {
    return Exposure.checkCode(Start.isWarming() && (isProbe() || isThisPod(exchange.peer())));
  }

  // The Pod's own startup probe, where a mesh has rewritten it to pass through its proxy.
  private boolean isProbe() throws Exception {
    return String.valueOf(exchange.header("User-Agent")).startsWith("kube-probe/");
  }

  // Not the whole of 127/8, since Istio's proxy brings other Pods' requests from 127.0.0.6.
  private static boolean isThisPod(InetAddress peer) throws Exception {
    for (String own : new String[] {"127.0.0.1", "::1", Settings.variable("K8S_GRACE_POD_IP")}) {
      if (!own.isEmpty() && InetAddress.getByName(own).equals(peer)) {
        return true;
      }
    }
    return false;
  }

  private void reply(int status, int code, String error) throws Exception {
    String time = TIME.format(OffsetDateTime.now(ZoneOffset.UTC));
    String report = "{\"url\": \"%s\", \"url_code\": \"%d\", \"time\": \"%s\"%s}";
    String rest = error == null ? "" : ", \"error\": \"" + error + "\"";
    byte[] body = bytes(String.format(Locale.ROOT, report, path, code, time, rest));
    headers.put("Content-Type", "application/json");
    headers.put("Content-Length", String.valueOf(body.length));
    headers.put("Cache-Control", "no-store");
    exchange.reply(status, headers, "HEAD".equals(exchange.method()) ? new byte[0] : body);
  }

  private static byte[] bytes(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }
}
