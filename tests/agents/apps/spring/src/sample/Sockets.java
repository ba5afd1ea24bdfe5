package sample;

import java.util.Map;
import org.springframework.boot.SpringApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.web.reactive.HandlerMapping;
import org.springframework.web.reactive.handler.SimpleUrlHandlerMapping;
import org.springframework.web.reactive.socket.WebSocketHandler;

/** The service with a WebSocket that echoes. WebFlux runs on all three servers. */
public class Sockets extends Service {
  public static void main(String[] arguments) {
    SpringApplication.run(Sockets.class, arguments);
  }

  @Bean
  static HandlerMapping echo() {
    WebSocketHandler echo =
        session ->
            session.send(session.receive().map(it -> session.textMessage(it.getPayloadAsText())));
    return new SimpleUrlHandlerMapping(Map.of("/echo", echo), -1);
  }
}
