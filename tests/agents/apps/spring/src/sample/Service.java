package sample;

import java.io.File;
import java.util.concurrent.CompletableFuture;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.ApplicationArguments;
import org.springframework.boot.ApplicationRunner;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

/** An ordinary service, for any Spring Boot and any server. Files let a test hold it up. */
@EnableAutoConfiguration
@RestController
public class Service implements ApplicationRunner, DisposableBean {
  @Value("${sample.name:service}")
  private String name;

  @Value("${sample.warm-until:.}")
  private String warmUntil;

  public static void main(String[] arguments) {
    SpringApplication.run(Service.class, arguments);
  }

  /** Says that it waits, and does until the file exists. */
  static String await(String file) {
    System.out.println("waiting for " + file);
    while (!new File(file).exists()) {
      pause();
    }
    return "done";
  }

  private static void pause() {
    try {
      Thread.sleep(20);
    } catch (InterruptedException error) {
      throw new IllegalStateException(error);
    }
  }

  @PostMapping("/work")
  public String work(@RequestBody(required = false) byte[] body) {
    pause();
    return name;
  }

  @PostMapping("/held")
  public String held(@RequestParam("until") String file) {
    return await(file);
  }

  @PostMapping("/held-async")
  public CompletableFuture<String> heldAsync(@RequestParam("until") String file) {
    return CompletableFuture.supplyAsync(() -> await(file), task -> new Thread(task).start());
  }

  /** More than the sockets' buffers hold, so it is in flight until the client reads it. */
  @PostMapping("/large")
  public byte[] large() {
    return new byte[32 << 20];
  }

  @Override
  public void run(ApplicationArguments arguments) {
    await(warmUntil);
  }

  @Override
  public void destroy() {
    System.out.println("pools closed");
  }
}
