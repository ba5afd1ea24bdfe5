package sample;

import java.net.http.HttpClient;
import java.time.Duration;
import java.util.List;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.cloud.client.discovery.DiscoveryClient;
import org.springframework.cloud.client.loadbalancer.LoadBalanced;
import org.springframework.context.annotation.Bean;
import org.springframework.http.ResponseEntity;
import org.springframework.http.client.JdkClientHttpRequestFactory;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestTemplate;

/** Passes each request on through Spring Cloud LoadBalancer, once. A failure is a 502. */
@EnableAutoConfiguration
@RestController
public class Caller {
  @Value("${sample.callee:service}")
  private String callee;

  @Autowired private RestTemplate balanced;
  @Autowired private DiscoveryClient discovery;

  public static void main(String[] arguments) {
    // The JDK's client never sends a POST again. It would try a refused connection twice.
    System.setProperty("jdk.httpclient.disableRetryConnect", "true");
    System.setProperty("spring.cloud.loadbalancer.retry.enabled", "false");
    SpringApplication.run(Caller.class, arguments);
  }

  @Bean
  @LoadBalanced
  static RestTemplate balanced() {
    // With no limit, calls to a Pod that is gone would take all of this app's threads.
    HttpClient.Builder builder = HttpClient.newBuilder().connectTimeout(Duration.ofSeconds(2));
    HttpClient client = builder.version(HttpClient.Version.HTTP_1_1).build();
    return new RestTemplate(new JdkClientHttpRequestFactory(client));
  }

  @PostMapping("/work")
  public ResponseEntity<String> work(@RequestBody(required = false) byte[] body) {
    try {
      return ResponseEntity.ok(
          balanced.postForObject("http://" + callee + "/work", body, String.class));
    } catch (RuntimeException error) {
      System.out.println("call failed: " + error);
      return ResponseEntity.status(502).body(error.toString());
    }
  }

  @GetMapping(path = "/instances", produces = "application/json")
  public List<String> instances() {
    return discovery.getInstances(callee).stream().map(it -> it.getUri().toString()).toList();
  }
}
