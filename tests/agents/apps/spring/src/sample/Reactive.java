package sample;

import io.netty.handler.codec.http.websocketx.ContinuationWebSocketFrame;
import io.netty.handler.codec.http.websocketx.TextWebSocketFrame;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Collections;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.annotation.Bean;
import org.springframework.core.io.buffer.DataBuffer;
import org.springframework.core.io.buffer.DataBufferUtils;
import org.springframework.http.MediaType;
import org.springframework.http.server.reactive.ServerHttpResponse;
import org.springframework.web.reactive.HandlerMapping;
import org.springframework.web.reactive.handler.SimpleUrlHandlerMapping;
import org.springframework.web.reactive.socket.WebSocketHandler;
import org.springframework.web.reactive.socket.WebSocketMessage;
import org.springframework.web.reactive.socket.WebSocketSession;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilter;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;

/** The routes of tests/agents/against_a_sleep on WebFlux, which runs on all three servers. */
@EnableAutoConfiguration
public class Reactive {
  public static void main(String[] arguments) {
    SpringApplication.run(Reactive.class, arguments);
  }

  @Bean
  static HandlerMapping socket() {
    WebSocketHandler echo =
        session ->
            session.send(
                session
                    .receive()
                    .map(WebSocketMessage::getPayloadAsText)
                    .concatMap(
                        text ->
                            "halves".equals(text)
                                ? halves(session)
                                : Mono.just(session.textMessage(text))));
    return new SimpleUrlHandlerMapping(Collections.singletonMap("/socket", echo), -1);
  }

  /** One message in two fragments. Only on Netty can WebFlux send those. */
  private static Flux<WebSocketMessage> halves(WebSocketSession session) {
    Mono<Object> second =
        Mono.<Object>fromCallable(
                () -> {
                  Marks.leave("half");
                  Marks.await("rest");
                  return new ContinuationWebSocketFrame(true, 0, "second");
                })
            .subscribeOn(Schedulers.boundedElastic());
    DataBuffer unused = session.bufferFactory().wrap(new byte[0]);
    return Flux.concat(Mono.just(new TextWebSocketFrame(false, 0, "first, ")), second)
        .map(frame -> new WebSocketMessage(WebSocketMessage.Type.TEXT, unused, frame));
  }

  @Bean
  static WebFilter routes() {
    return (exchange, others) -> answer(exchange, Mono.defer(() -> others.filter(exchange)));
  }

  private static Mono<Void> answer(ServerWebExchange exchange, Mono<Void> otherwise) {
    ServerHttpResponse response = exchange.getResponse();
    String mark = exchange.getRequest().getQueryParams().getFirst("mark");
    long ms = Marks.milliseconds(exchange.getRequest().getQueryParams().getFirst("ms"));
    Mono<Long> waited = Mono.delay(Duration.ofMillis(ms));
    switch (exchange.getRequest().getPath().value()) {
      case "/work":
        Marks.leave(mark);
        return exchange
            .getRequest()
            .getBody()
            .map(DataBufferUtils::release)
            .then(waited)
            .then(send(response, bytes("done")));
      case "/early":
        return send(response, bytes("done"));
      case "/at-exit":
        Marks.leaveAtExit(mark);
        return send(response, bytes("done"));
      case "/own":
        response.getHeaders().add("Connection", "keep-alive");
        response.getHeaders().add("Set-Cookie", "a=1");
        response.getHeaders().add("Set-Cookie", "b=2");
        return send(response, bytes("done"));
      case "/big":
        return send(response, new byte[16 << 20]);
      case "/stream":
        return stream(response, Flux.concat(Mono.just("do"), waited.thenReturn("ne")));
      case "/events":
        Flux<String> ticks =
            Flux.interval(Duration.ofMillis(100)).onBackpressureDrop().map(n -> "data: tick\n\n");
        return stream(response, ticks.doFinally(signal -> Marks.leave(mark)));
      default:
        return otherwise;
    }
  }

  private static Mono<Void> send(ServerHttpResponse response, byte[] body) {
    return Mono.defer(() -> response.writeWith(Mono.just(response.bufferFactory().wrap(body))));
  }

  private static Mono<Void> stream(ServerHttpResponse response, Flux<String> pieces) {
    response.getHeaders().setContentType(MediaType.TEXT_EVENT_STREAM);
    return response.writeAndFlushWith(
        pieces.map(piece -> Mono.just(response.bufferFactory().wrap(bytes(piece)))));
  }

  private static byte[] bytes(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }
}
