package sample;

import java.io.File;
import org.apache.dubbo.config.ApplicationConfig;
import org.apache.dubbo.config.ProtocolConfig;
import org.apache.dubbo.config.RegistryConfig;
import org.apache.dubbo.config.ServiceConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;

/**
 * Provides Work by $PROTOCOL (dubbo or tri) on $PORT, and lists itself in the ZooKeeper at
 * $ZOOKEEPER, if that is set. Dubbo listens on every address, even when it is given loopback.
 */
public class DubboProvider {
  /** The service. */
  @SuppressWarnings("PMD.ImplicitFunctionalInterface") // Triple finds no routes in a lambda.
  public interface Work {
    /** Takes 20 ms, or until the file exists if one is named. Answers with the provider's port. */
    String work(String until);
  }

  public static void main(String[] arguments) {
    ServiceConfig<Work> service = new ServiceConfig<>();
    service.setInterface(Work.class);
    service.setRef(new Worker());
    String protocol = System.getenv().getOrDefault("PROTOCOL", "dubbo");
    bootstrap("provider")
        .protocol(new ProtocolConfig(protocol, Integer.parseInt(System.getenv("PORT"))))
        .service(service)
        .start();
    System.out.println("providing");
    DubboBootstrap.getInstance().await();
  }

  static DubboBootstrap bootstrap(String name) {
    // With a part of Spring on the class path, Triple's REST would need the whole of it.
    boolean rest = ClassLoader.getSystemResource("org/springframework/web") == null;
    System.setProperty("dubbo.protocol.triple.rest.enabled", String.valueOf(rest));
    ApplicationConfig application = new ApplicationConfig(name);
    application.setQosEnable(false);
    application.setEnableFileCache(false);
    String zookeeper = System.getenv("ZOOKEEPER");
    RegistryConfig registry =
        new RegistryConfig(zookeeper == null ? "N/A" : "zookeeper://" + zookeeper);
    return DubboBootstrap.getInstance().application(application).registry(registry);
  }

  /** Its one implementation. */
  public static class Worker implements Work {
    @Override
    public String work(String until) {
      if (until != null) {
        System.out.println("waiting for " + until);
      }
      do {
        Marks.pause("20");
      } while (until != null && !new File(until).exists());
      return System.getenv("PORT");
    }
  }
}
