package sample;

import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.websocket.OnMessage;
import jakarta.websocket.Session;
import jakarta.websocket.server.ServerEndpoint;
import java.io.IOException;
import java.util.Set;
import org.apache.catalina.Context;
import org.apache.catalina.LifecycleException;
import org.apache.catalina.startup.Tomcat;
import org.apache.coyote.http2.Http2Protocol;
import org.apache.tomcat.websocket.server.WsSci;

/**
 * Embedded Tomcat with no Spring, on the loopback port that is its argument. A blocking servlet
 * serves the routes of tests/agents/against_a_sleep, and answers any other with `sample.name`.
 */
public class Plain extends HttpServlet {
  private static final long serialVersionUID = 1;

  /** Sends each message back, but answers "halves" in two fragments. */
  @ServerEndpoint("/socket")
  public static class Echo {
    @OnMessage(maxMessageSize = 1 << 20)
    public void echo(String message, Session session) throws IOException {
      if ("halves".equals(message)) {
        session.getBasicRemote().sendText("first, ", false);
        Marks.leave("half");
        Marks.await("rest");
        session.getBasicRemote().sendText("second", true);
      } else {
        session.getBasicRemote().sendText(message);
      }
    }
  }

  public static void main(String[] arguments) throws LifecycleException {
    Tomcat tomcat = new Tomcat();
    tomcat.setPort(Integer.parseInt(arguments[0]));
    tomcat.getConnector().setProperty("address", "127.0.0.1");
    tomcat.getConnector().setProperty("maxKeepAliveRequests", "-1");
    tomcat.getConnector().addUpgradeProtocol(new Http2Protocol());
    Context context = tomcat.addContext("", null);
    context.setParentClassLoader(Plain.class.getClassLoader());
    context.addServletContainerInitializer(new WsSci(), Set.of(Echo.class));
    Tomcat.addServlet(context, "plain", new Plain()).addMapping("/*");
    tomcat.start();
    tomcat.getServer().await();
  }

  @Override
  protected void service(HttpServletRequest request, HttpServletResponse response)
      throws IOException {
    String mark = request.getParameter("mark");
    String answer = "done";
    switch (request.getRequestURI()) {
      case "/work" -> {
        Marks.leave(mark);
        request.getInputStream().readAllBytes();
        Marks.pause(request.getParameter("ms"));
      }
      case "/early" -> response.setContentLength(answer.length());
      case "/at-exit" -> Marks.leaveAtExit(mark);
      case "/own" -> {
        response.addHeader("Connection", "keep-alive");
        response.addHeader("Set-Cookie", "a=1");
        response.addHeader("Set-Cookie", "b=2");
      }
      case "/big" -> {
        answer = "0".repeat(16 << 20);
      }
      case "/stream" -> {
        sendNow(response, "do");
        Marks.pause(request.getParameter("ms"));
        answer = "ne";
      }
      case "/events" -> sendEvents(response, mark);
      default -> {
        answer = System.getProperty("sample.name", "plain");
      }
    }
    response.getOutputStream().print(answer);
  }

  private static void sendEvents(HttpServletResponse response, String mark) throws IOException {
    try {
      while (true) {
        sendNow(response, "data: tick\n\n");
        Marks.pause("100");
      }
    } finally {
      Marks.leave(mark);
    }
  }

  private static void sendNow(HttpServletResponse response, String text) throws IOException {
    response.setContentType("text/event-stream");
    response.getOutputStream().print(text);
    response.flushBuffer();
  }
}
