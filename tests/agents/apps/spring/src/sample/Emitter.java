package sample;

import java.io.IOException;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.servlet.mvc.method.annotation.SseEmitter;

/** Spring MVC's event stream, which sends one event and then falls silent. */
@EnableAutoConfiguration
@RestController
public class Emitter {
  public static void main(String[] arguments) {
    SpringApplication.run(Emitter.class, arguments);
  }

  @GetMapping("/events")
  public SseEmitter events() throws IOException {
    SseEmitter emitter = new SseEmitter(0L);
    emitter.onCompletion(() -> System.out.println("unsubscribed"));
    emitter.send("tick");
    return emitter;
  }
}
